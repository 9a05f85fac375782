/* SPDX-License-Identifier: Apache-2.0 */
#include "user.h"

#include <arpa/inet.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "conn.h"
#include "fatal.h"
#include "loop.h"

#define CDN_NETWORK 0x7ffa0000U /* 127.250.0.0 */

struct step {
    int64_t pause_us;
    struct object object;
};

/* Fetches one object at a time. A user has as many lanes as it may have
 * connections. */
struct lane {
    struct user *user;
    struct timer timer;
    struct object object;
};

struct user {
    struct client client;
    const struct timing *timing;
    struct rng rng;
    int64_t leaves_us;
    struct timer think_timer;
    struct lane lanes[MAX_CONNECTIONS];
    struct conn *idle[MAX_CONNECTIONS];
    int idle_count;
    struct conn *silent; /* opened ahead of need, or NULL */
    int pages_done;

    /* A page is drawn whole, so that nothing the server does can change what is
     * drawn next. */
    struct step steps[MAX_OBJECTS];
    int step_count;
    int steps_begun;
    int steps_done;
    int64_t think_us;
    bool leaves_silent;
};

static struct user *users;
static int users_unfinished;

static void close_idle(struct user *user)
{
    while (user->idle_count) {
        conn_close(user->idle[--user->idle_count]);
    }
    if (user->silent) {
        conn_close(user->silent);
        user->silent = NULL;
    }
}

/* The user's silent connection if it is still open, or else a new one. */
static struct conn *take_unused(struct user *user)
{
    struct conn *conn = user->silent;

    user->silent = NULL;
    if (conn && conn_reusable(conn)) {
        return conn;
    }
    if (conn) {
        conn_close(conn);
    }
    return conn_open(&user->client);
}

/* As in Chromium: drop the connections found dead, then take the one used last,
 * and only then one that has never been used. */
static struct conn *take_connection(struct user *user)
{
    int kept = 0;

    for (int i = 0; i < user->idle_count; i++) {
        if (conn_reusable(user->idle[i])) {
            user->idle[kept++] = user->idle[i];
        }
        else {
            conn_close(user->idle[i]);
        }
    }
    user->idle_count = kept;
    return kept ? user->idle[--user->idle_count] : take_unused(user);
}

/* Gives the first `count` lanes an object each, after one pause for all. */
static void begin_steps(struct lane *lanes, int count)
{
    struct user *user = lanes->user;
    int first = user->steps_begun;

    for (int i = 0; i < count && user->steps_begun < user->step_count; i++) {
        lanes[i].object = user->steps[user->steps_begun++].object;
        timer_set(&lanes[i].timer, user->steps[first].pause_us);
    }
}

static struct address source_of(const struct user *user)
{
    const struct options *options = user->client.options;
    struct address source = options->source;
    int64_t count = options->users + options->surge_users;

    if (options->addresses) {
        struct in_addr *ip = &((struct sockaddr_in *)&source.storage)->sin_addr;
        int64_t turn = user->client.id + count * user->pages_done;

        ip->s_addr =
            htonl(ntohl(ip->s_addr) + (uint32_t)(turn % options->addresses));
    }
    return source;
}

static void go_through_cdn(struct client *client)
{
    struct in_addr *ip =
        &((struct sockaddr_in *)&client->source.storage)->sin_addr;

    inet_ntop(AF_INET, ip, client->sender.forwarded_for,
              sizeof client->sender.forwarded_for);
    ip->s_addr =
        htonl(CDN_NETWORK + 1
              + (uint32_t)(client->id % client->options->cdn_addresses));
}

/* Draws a page, and returns its path. Connections and the TLS session are of no
 * use at another host. */
static const char *turn_to_page(struct user *user, const struct paths *paths)
{
    int drawn =
        paths->count > 1 ? rng_between(&user->rng, 0, paths->count - 1) : 0;
    const char *page = paths->list[drawn];
    int host_length = (int)strcspn(page, "/");
    char host[MAX_HOST];

    (void)snprintf(host, sizeof host, "%.*s", host_length, page);
    if (strcmp(host, user->client.sender.host) != 0) {
        close_idle(user);
        SSL_SESSION_free(user->client.session);
        user->client.session = NULL;
        memcpy(user->client.sender.host, host, sizeof host);
    }
    return page + host_length;
}

/* A share of 0 draws nothing, and so leaves the rest of the seed's pages alone.
 */
static bool happens(struct user *user, double share)
{
    return share > 0 && rng_unit(&user->rng) < share;
}

static void begin_page(void *context)
{
    struct user *user = context;
    const struct options *options = user->client.options;

    if (loop_now_us() >= user->leaves_us) {
        close_idle(user);
        return;
    }
    user->step_count =
        rng_between(&user->rng, options->objects[0], options->objects[1]);
    for (int i = 0; i < user->step_count; i++) {
        user->steps[i].pause_us =
            i ? dist_draw_us(&user->timing->pause, &user->rng) : 0;
        user->steps[i].object = site_draw(options, &user->rng);
    }
    if (options->page_paths.count) {
        user->steps[0].object.path = turn_to_page(user, &options->page_paths);
    }
    if (happens(user, options->slow_share)) {
        user->steps[0].object.path = options->slow_path;
    }
    user->leaves_silent = happens(user, options->silent_share)
                          && user->client.sender.agent != AGENT_SCRIPT;
    user->think_us = dist_draw_us(&user->timing->think, &user->rng);
    user->client.source = source_of(user);
    if (options->cdn_addresses) {
        go_through_cdn(&user->client);
    }
    user->steps_begun = 0;
    user->steps_done = 0;
    stats_page_begun(user->client.id);
    begin_steps(user->lanes, 1);
}

static void end_page(struct user *user)
{
    stats_page_finished(user->client.id, user->client.sender.agent);
    if (user->client.options->closing == CLOSING_ORACLE) {
        close_idle(user);
    }
    else if (user->leaves_silent) {
        user->silent = take_unused(user);
    }
    if (++user->pages_done == user->client.options->pages) {
        users_unfinished--;
    }
    else {
        timer_set(&user->think_timer, user->think_us);
    }
}

static void fetched(void *context, struct conn *conn, enum outcome outcome)
{
    struct lane *lane = context;
    struct user *user = lane->user;

    if (conn_kept_alive(conn)) {
        user->idle[user->idle_count++] = conn;
    }
    else {
        conn_close(conn);
    }
    if (outcome == OUTCOME_RACE) {
        stats_race(!conn_was_expiring(conn));
        if (user->client.sender.agent == AGENT_CHROME) {
            timer_set(&lane->timer, 0);
            return;
        }
    }
    stats_request(user->client.id, user->client.sender.agent, outcome);

    if (++user->steps_done == user->step_count) {
        end_page(user);
    }
    else if (user->steps_done > 1) {
        begin_steps(lane, 1);
    }
    else {
        /* The first object names the others, and a browser asks for them at
         * once. With a pause for each, half of its connections would do. */
        begin_steps(user->lanes, user->client.options->connections);
    }
}

static void fetch(void *context)
{
    struct lane *lane = context;

    conn_fetch(take_connection(lane->user), lane->object, fetched, lane);
}

/*
 * Multiples of an irrational number fill 0..1 evenly. Unlike random draws, they
 * give even a small crowd the shares that were asked for.
 */
static double spread(int id, double irrational)
{
    return fmod((id + 1) * irrational, 1);
}

static enum agent agent_of(const struct options *options, int id)
{
    double point = spread(id, (sqrt(5) - 1) / 2);

    if (point < options->safari_share) {
        return AGENT_SAFARI;
    }
    return point < options->safari_share + options->script_share ? AGENT_SCRIPT
                                                                 : AGENT_CHROME;
}

static void start_user(struct user *user, const struct options *options, int id)
{
    user->client.id = id;
    user->rng = rng_stream((uint64_t)options->seed, (uint64_t)id);
    user->timing = spread(id, M_SQRT2) < options->far_share ? &options->far
                                                            : &options->near;
    user->think_timer.callback = (struct callback){begin_page, user};
    for (int i = 0; i < MAX_CONNECTIONS; i++) {
        user->lanes[i].user = user;
        user->lanes[i].timer.callback =
            (struct callback){fetch, &user->lanes[i]};
    }

    int64_t rtt_us = dist_draw_us(&user->timing->rtt, &user->rng);
    user->client.options = options;
    user->client.sender.agent = agent_of(options, id);
    user->client.rtt_us = options->real_link ? 0 : rtt_us;

    double arrives_s = options->ramp_s * rng_unit(&user->rng);
    user->leaves_us = INT64_MAX;
    if (id >= options->users) {
        arrives_s =
            options->surge_s[0] + options->surge_ramp_s * rng_unit(&user->rng);
        user->leaves_us = (int64_t)(options->surge_s[1] * SECOND_US);
    }
    timer_set(&user->think_timer, (int64_t)(arrives_s * SECOND_US));
}

void users_start(const struct options *options)
{
    int count = options->users + options->surge_users;

    users = allocate((size_t)count, sizeof *users);
    for (int id = 0; id < count; id++) {
        start_user(&users[id], options, id);
    }
    users_unfinished = count;
}

bool users_finished(void)
{
    return users_unfinished == 0;
}
