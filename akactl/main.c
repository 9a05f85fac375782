/* akactl: shows what adaptive keep-alive is doing in a running server. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aka/report/formats.h"
#include "server.h"

static void write_to_file(void *file, const char *text, size_t length)
{
    fwrite(text, 1, length, file);
}

int main(int argc, char **argv)
{
    struct aka_snapshot *snapshot = NULL;
    struct problem problem = {"usage: akactl status --json|--prometheus [PID]"};
    pid_t pid = argc < 3 ? 0 : server_find(argv[3], &problem);

    if (pid > 0) {
        snapshot = server_snapshot(pid, &problem);
    }
    if (!snapshot) {
        fprintf(stderr, "akactl: %s\n", problem.text);
        return EXIT_FAILURE;
    }
    (strcmp(argv[2], "--json") == 0 ? aka_render_json : aka_render_prometheus)(
        &(struct aka_output){write_to_file, stdout}, snapshot);
    free(snapshot);
    return EXIT_SUCCESS;
}
