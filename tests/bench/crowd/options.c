/* SPDX-License-Identifier: Apache-2.0 */
#include "options.h"

#include <err.h>
#include <getopt.h>
#include <math.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fatal.h"

#define EXIT_USAGE 2
#define MAX_NUMBER 1e6
#define MAX_TEXT 512

static bool parse_flag(const char *text, void *field)
{
    (void)text;
    *(bool *)field = true;
    return true;
}

static bool parse_text(const char *text, void *field)
{
    *(const char **)field = text;
    return *text && strlen(text) <= MAX_TEXT;
}

static bool parse_paths(const char *text, void *field)
{
    struct paths *paths = field;
    size_t capacity = 0;

    *paths = (struct paths){0};
    while (*text) {
        size_t length = strcspn(text, " ");

        if (length > MAX_TEXT || !memchr(text, '/', length)) {
            return false;
        }
        paths->list = make_room(paths->list, (size_t)paths->count, &capacity,
                                sizeof *paths->list);
        paths->list[paths->count++] =
            memcpy(allocate(length + 1, 1), text, length);
        text += length + strspn(text + length, " ");
    }
    return paths->count > 0;
}

static bool parse_number(const char *text, void *field)
{
    return parse_numbers(text, field, 1) && *(double *)field <= MAX_NUMBER;
}

static bool parse_share(const char *text, void *field)
{
    return parse_numbers(text, field, 1) && *(double *)field <= 1;
}

static bool parse_count(const char *text, void *field)
{
    double number;

    if (!parse_number(text, &number) || number != floor(number)) {
        return false;
    }
    *(int *)field = (int)number;
    return true;
}

static bool parse_connections(const char *text, void *field)
{
    const int *count = field;

    return parse_count(text, field) && *count >= 1 && *count <= MAX_CONNECTIONS;
}

static bool parse_span(const char *text, void *field)
{
    double *span = field;

    return parse_numbers(text, span, 2) && span[0] <= span[1]
           && span[1] <= MAX_NUMBER;
}

static bool parse_objects(const char *text, void *field)
{
    int *objects = field;
    double span[2];

    if (!parse_span(text, span) || span[0] < 1 || span[1] > MAX_OBJECTS) {
        return false;
    }
    objects[0] = (int)span[0];
    objects[1] = (int)span[1];
    return true;
}

static bool parse_weights(const char *text, void *field)
{
    double *weights = field;

    return parse_numbers(text, weights, SIZE_CLASSES)
           && weights[0] + weights[1] + weights[2] + weights[3] > 0;
}

static bool parse_dist(const char *text, void *field)
{
    return dist_parse(text, field);
}

static bool parse_closing(const char *text, void *field)
{
    static const char *const names[] = {[CLOSING_LAZY] = "lazy",
                                        [CLOSING_PROMPT] = "prompt",
                                        [CLOSING_ORACLE] = "oracle"};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(text, names[i]) == 0) {
            *(enum closing *)field = (enum closing)i;
            return true;
        }
    }
    return false;
}

static bool resolve(const char *host, const char *port, struct address *address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    if (getaddrinfo(host, port, &hints, &found) != 0) {
        return false;
    }
    memcpy(&address->storage, found->ai_addr, found->ai_addrlen);
    address->length = found->ai_addrlen;
    freeaddrinfo(found);
    return true;
}

static bool parse_source(const char *text, void *field)
{
    return resolve(text, "0", field);
}

static bool parse_url(const char *url, struct options *options)
{
    char host[64];
    char port[6];
    char scheme[6];
    int start = 0;
    int end = 0;

    if (sscanf(url, "%5[a-z]://%n[%63[^]]]:%5[0-9]%n", scheme, &start, host,
               port, &end)
            != 3
        && sscanf(url, "%5[a-z]://%n%63[^:]:%5[0-9]%n", scheme, &start, host,
                  port, &end)
               != 3) {
        return false;
    }
    memcpy(options->authority, url + start, (size_t)(end - start));
    options->tls = strcmp(scheme, "https") == 0;
    return (options->tls || strcmp(scheme, "http") == 0)
           && (!url[end] || strcmp(url + end, "/") == 0)
           && strtol(port, NULL, 10) <= UINT16_MAX
           && resolve(host, port, &options->server);
}

#define FIELD(name) offsetof(struct options, name)

static const struct setting {
    const char *name;
    const char *value;
    const char *preset;
    bool (*parse)(const char *text, void *field);
    size_t offset;
    const char *help;
} settings[] = {
    {"users", "N", "20", parse_count, FIELD(users),
     "users who stay throughout"},
    {"pages", "N", "0", parse_count, FIELD(pages),
     "end the run once each user has loaded this many; 0 is no limit"},
    {"seed", "N", "1", parse_count, FIELD(seed),
     "fixes every user's pages and timing"},
    {"warmup", "SECONDS", "15", parse_number, FIELD(warmup_s),
     "time before measuring"},
    {"duration", "SECONDS", "25", parse_number, FIELD(duration_s),
     "time measured"},
    {"ramp", "SECONDS", "5", parse_number, FIELD(ramp_s),
     "the users arrive within this"},
    {"surge-users", "N", "0", parse_count, FIELD(surge_users),
     "users who come for a while"},
    {"surge", "FROM,TO", "0,0", parse_span, FIELD(surge_s),
     "when, in seconds from the start"},
    {"surge-ramp", "SECONDS", "2", parse_number, FIELD(surge_ramp_s),
     "they arrive within this"},
    {"objects", "MIN,MAX", "5,15", parse_objects, FIELD(objects),
     "objects a page, up to 64"},
    {"sizes", "W,W,W,W", "35,50,14,1", parse_weights, FIELD(size_weights),
     "weights of files of 0.1-0.9, 1-9, 10-90 and 100-900 KB"},
    {"path", "PATH", NULL, parse_text, FIELD(path),
     "fetch this in place of the site's files"},
    {"page-path", "'[HOST]PATH ...'", NULL, parse_paths, FIELD(page_paths),
     "every page's first object is drawn from these"},
    {"slow-path", "PATH", NULL, parse_text, FIELD(slow_path),
     "a slow page's first object"},
    {"slow-share", "0..1", "0", parse_share, FIELD(slow_share),
     "pages that are slow"},
    {"header", "LINE", NULL, parse_text, FIELD(header),
     "one more request header"},
    {"connections", "1..6", "1", parse_connections, FIELD(connections),
     "most a user opens"},
    {"silent-share", "0..1", "0", parse_share, FIELD(silent_share),
     "pages after which a browser opens one more, ahead of need"},
    {"no-resumption", NULL, NULL, parse_flag, FIELD(no_resumption),
     "make a full TLS handshake every time"},
    {"http2", NULL, NULL, parse_flag, FIELD(http2),
     "browsers offer HTTP/2, and still send one request at a time on each "
     "connection"},
    {"closing", "lazy|prompt|oracle", "lazy", parse_closing, FIELD(closing),
     "answer a FIN at the next request, answer it at once, or close after each "
     "page"},
    {"read-rate", "MBIT", "0", parse_number, FIELD(read_mbit),
     "per connection; 0 is unpaced"},
    {"trickle", "MS", "0", parse_count, FIELD(trickle_ms),
     "send a request's last 12 bytes, which are a POST's body, this far apart"},
    {"patience", "MS", "0", parse_count, FIELD(patience_ms),
     "give a request up after this long; 0 is never"},
    {"rtt", "DIST", "lognormal:40,0.5", parse_dist, FIELD(near.rtt),
     "drawn once a user"},
    {"pause", "DIST", "lognormal:40,0.7", parse_dist, FIELD(near.pause),
     "between objects"},
    {"think", "DIST", "pareto:2000,1.5,60000", parse_dist, FIELD(near.think),
     "between pages"},
    {"far-share", "0..1", "0", parse_share, FIELD(far_share),
     "users with the --far timing"},
    {"far-rtt", "DIST", "lognormal:150,0.5", parse_dist, FIELD(far.rtt),
     "as --rtt"},
    {"far-pause", "DIST", "lognormal:200,0.7", parse_dist, FIELD(far.pause),
     "as --pause"},
    {"far-think", "DIST", "pareto:4000,1.5,60000", parse_dist, FIELD(far.think),
     "as --think"},
    {"safari-share", "0..1", "0", parse_share, FIELD(safari_share),
     "Safari, which never retries"},
    {"script-share", "0..1", "0", parse_share, FIELD(script_share),
     "scripts, which POST and never retry"},
    {"real-link", NULL, NULL, parse_flag, FIELD(real_link),
     "charge no round trips"},
    {"source", "ADDRESS", NULL, parse_source, FIELD(source),
     "connect from this address"},
    {"addresses", "N", "0", parse_count, FIELD(addresses),
     "pages take turns at this many, counting up from an IPv4 --source; with "
     "one for each user, each keeps its own"},
    {"cdn", "N", "0", parse_count, FIELD(cdn_addresses),
     "connect from N addresses in 127.250.0.0/16, and name the user's own in "
     "X-Forwarded-For"},
    {"progress", NULL, NULL, parse_flag, FIELD(progress),
     "a JSON line a second, on stderr"},
    {"list-pages", NULL, NULL, parse_flag, FIELD(list_pages),
     "add [start in s, time in ms, finished] for every page to the result"},
    {"write-site", "DIR", NULL, parse_text, FIELD(write_site),
     "write the site's files and exit"},
};

#define SETTINGS (sizeof settings / sizeof *settings)

static void print_help(void)
{
    puts("Usage: crowd [OPTION]... http[s]://ADDRESS:PORT\n"
         "       crowd --write-site DOCUMENT_ROOT\n\n"
         "Browse a test server as a crowd of users would, and print the result "
         "as JSON.\n"
         "SIGINT and SIGTERM end the run early, with a result.\n");
    for (const struct setting *s = settings; s < settings + SETTINGS; s++) {
        printf("  --%s %s\n        %s", s->name, s->value ? s->value : "",
               s->help);
        if (s->preset) {
            printf(" (default %s)", s->preset);
        }
        putchar('\n');
    }
    puts("\nA * in a PATH stands for a number that is new each time.\n"
         "DIST is in milliseconds: a number, uniform:LOW,HIGH, "
         "exponential:MEAN,\n"
         "lognormal:MEDIAN,SIGMA or pareto:K,ALPHA,CAP.");
}

static void apply(struct options *options, const struct setting *setting,
                  const char *text)
{
    if (!setting->parse(text, (char *)options + setting->offset)) {
        errx(EXIT_USAGE, "--%s takes %s, not '%s'; see --help", setting->name,
             setting->value, text);
    }
}

void options_parse(struct options *options, int argc, char **argv)
{
    struct option known[SETTINGS + 2] = {
        [SETTINGS] = {.name = "help", .val = 'h'}};
    int index;
    int found;

    *options = (struct options){0};
    for (size_t i = 0; i < SETTINGS; i++) {
        known[i].name = settings[i].name;
        known[i].has_arg = settings[i].value ? required_argument : no_argument;
        if (settings[i].preset) {
            apply(options, &settings[i], settings[i].preset);
        }
    }
    while ((found = getopt_long(argc, argv, "h", known, &index)) == 0) {
        apply(options, &settings[index], optarg);
    }
    if (found == 'h') {
        print_help();
        exit(EXIT_SUCCESS);
    }
    if (found != -1) {
        exit(EXIT_USAGE);
    }
    if (options->write_site) {
        return;
    }
    if (optind != argc - 1 || !parse_url(argv[optind], options)) {
        errx(EXIT_USAGE,
             "give one URL, such as https://127.0.0.1:8443; see --help");
    }
    if (options->users + options->surge_users == 0
        || options->duration_s == 0) {
        errx(EXIT_USAGE, "--users and --duration must be more than 0");
    }
    if (options->safari_share + options->script_share > 1) {
        errx(EXIT_USAGE,
             "--safari-share and --script-share add up to more than 1");
    }
    if (options->slow_share > 0 && !options->slow_path) {
        errx(EXIT_USAGE, "--slow-share needs --slow-path");
    }
    if ((options->addresses || options->cdn_addresses)
        && options->source.storage.ss_family != AF_INET) {
        errx(EXIT_USAGE, "--addresses and --cdn need an IPv4 --source");
    }
    if (options->http2 && options->trickle_ms) {
        errx(EXIT_USAGE, "--trickle is for HTTP/1 only");
    }
}
