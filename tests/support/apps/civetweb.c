/* SPDX-License-Identifier: Apache-2.0 */
/* The application that tests/support/servers.py describes, for the civetweb
 * library. It takes the civetweb program's options. */
#include <civetweb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int upload(struct mg_connection *connection, void *unused)
{
    char text[4096];
    long length = 0;
    int count;

    (void)unused;
    if (mg_get_header(connection, "Expect") != NULL) {
        mg_printf(connection, "HTTP/1.1 100 Continue\r\n\r\n");
    }
    while ((count = mg_read(connection, text, sizeof text)) > 0) {
        length += count;
    }
    dprintf(STDERR_FILENO, "upload %ld\n", length);
    count = snprintf(text, sizeof text, "%ld", length);
    mg_printf(connection, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s",
              count, text);
    return 200;
}

static int stream(struct mg_connection *connection, void *unused)
{
    static const char *const pieces[] = {"one", "two", "three"};

    (void)unused;
    mg_send_http_ok(connection, "text/plain", -1);
    for (size_t i = 0; i < sizeof pieces / sizeof *pieces; i++) {
        usleep(300000);
        mg_send_chunk(connection, pieces[i], (unsigned)strlen(pieces[i]));
    }
    mg_send_chunk(connection, "", 0);
    return 200;
}

static int pong(struct mg_connection *connection, int flags, char *data,
                size_t length, void *unused)
{
    (void)flags, (void)data, (void)length, (void)unused;
    return mg_websocket_write(connection, MG_WEBSOCKET_OPCODE_TEXT, "pong", 4);
}

int main(int argc, char **argv)
{
    struct mg_callbacks callbacks = {0};
    struct mg_context *server;

    for (int i = 1; i < argc; i += 2) {
        argv[i] += strspn(argv[i], "-");
    }
    mg_init_library(0);
    server = mg_start(&callbacks, NULL, (const char **)argv + 1);
    if (server == NULL) {
        return 1;
    }
    mg_set_request_handler(server, "/upload", upload, NULL);
    mg_set_request_handler(server, "/stream", stream, NULL);
    mg_set_websocket_handler(server, "/socket", NULL, NULL, pong, NULL, NULL);
    pause();
    return 0;
}
