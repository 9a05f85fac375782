/* SPDX-License-Identifier: Apache-2.0 */
#include "site.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "fatal.h"

#define DIRECTORY "/files"
#define FILE_PATH DIRECTORY "/%d.bin"
#define FILES_PER_CLASS 9
#define MAX_PATH 1024

static const int class_unit[SIZE_CLASSES] = {100, 1000, 10000, 100000};

static const struct {
    const char *method;
    const char *headers;
    const char *body;
} agents[AGENTS] = {
    [AGENT_CHROME] =
        {"GET",
         "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 "
         "(KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36\r\n"
         "sec-ch-ua: \"Chromium\";v=\"131\", \"Not_A Brand\";v=\"24\"\r\n"
         "sec-ch-ua-mobile: ?0\r\n"
         "sec-ch-ua-platform: \"Linux\"\r\n"
         "Sec-Fetch-Site: same-origin\r\n"
         "Sec-Fetch-Mode: no-cors\r\n"
         "Sec-Fetch-Dest: image\r\n"
         "Accept-Language: en-US,en;q=0.9\r\n",
         ""},
    [AGENT_SAFARI] =
        {"GET",
         "User-Agent: Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) "
         "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.1 "
         "Safari/605.1.15\r\n"
         "Sec-Fetch-Site: same-origin\r\n"
         "Sec-Fetch-Mode: no-cors\r\n"
         "Sec-Fetch-Dest: image\r\n"
         "Accept-Language: en-US,en;q=0.9\r\n",
         ""},
    [AGENT_SCRIPT] = {"POST",
                      "User-Agent: python-requests/2.32.3\r\n"
                      "Content-Type: application/json\r\n"
                      "Content-Length: 12\r\n",
                      "{\"order\": 1}"},
};

static void write_file(const char *document_root, int size)
{
    char path[PATH_MAX];

    (void)snprintf(path, sizeof path, "%s" FILE_PATH, document_root, size);

    FILE *file = fopen(path, "w");
    if (!file) {
        fatal(path);
    }
    for (int i = 0; i < size; i++) {
        if (putc('a' + i % 26, file) == EOF) {
            fatal(path);
        }
    }
    if (fclose(file) != 0) {
        fatal(path);
    }
}

void site_write(const char *document_root)
{
    char directory[PATH_MAX];

    /* A server started by root reads the files as another user. */
    umask(022);
    (void)snprintf(directory, sizeof directory, "%s" DIRECTORY, document_root);
    if (mkdir(directory, 0755) < 0 && errno != EEXIST) {
        fatal(directory);
    }
    for (int i = 0; i < SIZE_CLASSES; i++) {
        for (int multiple = 1; multiple <= FILES_PER_CLASS; multiple++) {
            write_file(document_root, multiple * class_unit[i]);
        }
    }
}

struct object site_draw(const struct options *options, struct rng *rng)
{
    static int serial;
    const double *weights = options->size_weights;
    double point =
        rng_unit(rng) * (weights[0] + weights[1] + weights[2] + weights[3]);
    int i = 0;

    while (i < SIZE_CLASSES - 1 && point >= weights[i]) {
        point -= weights[i++];
    }
    return (struct object){options->path,
                           class_unit[i] * rng_between(rng, 1, FILES_PER_CLASS),
                           ++serial};
}

static void write_path(char path[MAX_PATH], const struct options *options,
                       struct object object)
{
    const char *star = object.path ? strchr(object.path, '*') : NULL;

    if (star) {
        (void)snprintf(path, MAX_PATH, "%.*s%d%07d%s",
                       (int)(star - object.path), object.path, options->seed,
                       object.serial, star + 1);
    }
    else if (object.path) {
        (void)snprintf(path, MAX_PATH, "%s", object.path);
    }
    else {
        (void)snprintf(path, MAX_PATH, FILE_PATH, object.size);
    }
}

size_t site_request(char request[MAX_REQUEST], const struct options *options,
                    const struct sender *sender, struct object object)
{
    enum agent agent = sender->agent;
    bool forwarded = *sender->forwarded_for;
    char path[MAX_PATH];

    write_path(path, options, object);

    /* The options' texts are bounded, so this always fits. */
    return (size_t)snprintf(request, MAX_REQUEST,
                            "%s %s HTTP/1.1\r\n"
                            "Host: %s\r\n"
                            "Connection: keep-alive\r\n"
                            "Accept: */*\r\n"
                            "Accept-Encoding: gzip, deflate, br\r\n"
                            "%s%s%s%s%s%s\r\n%s",
                            agents[agent].method, path,
                            *sender->host ? sender->host : options->authority,
                            agents[agent].headers,
                            forwarded ? "X-Forwarded-For: " : "",
                            sender->forwarded_for, forwarded ? "\r\n" : "",
                            options->header ? options->header : "",
                            options->header ? "\r\n" : "", agents[agent].body);
}
