/* SPDX-License-Identifier: Apache-2.0 */
/* akactl: shows what adaptive keep-alive is doing in a running server. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "server.h"
#include "terminal.h"
#include "watch.h"

static void print_once(pid_t pid, const struct options *options)
{
    struct aka_snapshot *snapshot = server_snapshot(pid, options->vhost);
    struct aka_writer out = output_to(stdout);
    struct aka_text_style style = terminal_style();

    if (options->render) {
        options->render(&out, snapshot);
    }
    else {
        options->text(&out, snapshot, &style);
    }
    free(snapshot);
}

int main(int argc, char **argv)
{
    struct options options = options_parse(argc, argv);
    pid_t pid = server_find(options.target);

    if (options.text == aka_text_watch
        || (options.text == aka_text_top && !options.render
            && terminal_is_screen())) {
        watch(pid, &options);
    }
    else {
        print_once(pid, &options);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail("cannot write the output: %s", strerror(errno));
    }
    return EXIT_SUCCESS;
}
