/* Gives each server that learns apart its place in the shared state: the same
 * one as before a restart, wherever it now stands in the configuration. */
#include "module.h"

#include <apr_hash.h>
#include <apr_strings.h>

#include "aka/digest.h"

#define UNPLACED UINT32_MAX

static bool learns_apart(const server_rec *s, const server_rec *main_server)
{
    return aka_config_of(s) != aka_config_of(main_server);
}

uint32_t aka_learners_needed(const server_rec *main_server)
{
    uint32_t count = 1;

    for (const server_rec *s = main_server->next; s; s = s->next) {
        count += learns_apart(s, main_server);
    }
    return count;
}

/* Reports tell learners apart by name, so a second of the same is numbered. */
static const char *name_of(apr_pool_t *p, const server_rec *s, apr_hash_t *used)
{
    const char *host = s->server_hostname ? s->server_hostname : "*";
    unsigned port =
        s->addrs && s->addrs->host_port ? s->addrs->host_port : s->port;
    const char *stem = port && s->is_virtual
                           ? apr_psprintf(p, "%.100s:%u", host, port)
                           : apr_psprintf(p, "%.100s", host);
    const char *name = stem;

    for (int n = 2; apr_hash_get(used, name, APR_HASH_KEY_STRING); n++) {
        name = apr_psprintf(p, "%s#%d", stem, n);
    }
    apr_hash_set(used, name, APR_HASH_KEY_STRING, name);
    return name;
}

static uint64_t identity_of(const char *name)
{
    return aka_digest(AKA_DIGEST_START, name, strlen(name)) | 1;
}

/* `taken` is private, since what the state says of itself may be untrue. */
static uint32_t take(const struct aka_state *state, bool *taken,
                     const uint64_t *identity)
{
    for (uint32_t i = 1; i < state->shape.learners; i++) {
        if (!taken[i]
            && (!identity
                || AKA_LOAD(&state->learners[i].identity) == *identity)) {
            taken[i] = true;
            return i;
        }
    }
    return UNPLACED;
}

static aka_us ceiling_of(const server_rec *s)
{
    return s->keep_alive ? s->keep_alive_timeout : 0;
}

/* The highest timeout among the servers that share the main one's learner. */
static aka_us shared_ceiling_us(const server_rec *main_server)
{
    aka_us ceiling_us = 0;

    for (const server_rec *s = main_server; s; s = s->next) {
        if (!learns_apart(s, main_server)) {
            ceiling_us = aka_max(ceiling_us, ceiling_of(s));
        }
    }
    return ceiling_us;
}

struct applicant {
    const server_rec *server;
    const char *name;
};

static void place(const struct aka_state *state, bool *taken,
                  const struct applicant *applicant)
{
    struct aka_server_config *config = aka_config_of(applicant->server);
    struct aka_learner *learner;

    if (config->learner == UNPLACED) {
        config->learner = take(state, taken, NULL);
        memset(&state->learners[config->learner], 0, sizeof *learner);
    }
    learner = &state->learners[config->learner];
    AKA_STORE(&learner->identity, identity_of(applicant->name));
    aka_learner_configure(learner, applicant->name, &config->settings,
                          ceiling_of(applicant->server));
}

void aka_learners_place(const struct aka_state *state, apr_pool_t *ptemp,
                        const server_rec *main_server)
{
    apr_array_header_t *applicants =
        apr_array_make(ptemp, 4, sizeof(struct applicant));
    apr_hash_t *names = apr_hash_make(ptemp);
    bool *taken = apr_pcalloc(ptemp, state->shape.learners * sizeof *taken);

    aka_learner_configure(state->learners, name_of(ptemp, main_server, names),
                          &aka_config_of(main_server)->settings,
                          shared_ceiling_us(main_server));

    /* All old places are claimed before any is given to a new server. */
    for (const server_rec *s = main_server->next; s; s = s->next) {
        if (learns_apart(s, main_server)) {
            const char *name = name_of(ptemp, s, names);
            uint64_t identity = identity_of(name);

            aka_config_of(s)->learner = take(state, taken, &identity);
            APR_ARRAY_PUSH(applicants, struct applicant) =
                (struct applicant){s, name};
        }
    }
    for (int i = 0; i < applicants->nelts; i++) {
        place(state, taken, &APR_ARRAY_IDX(applicants, i, struct applicant));
    }
    for (uint32_t i = 1; i < state->shape.learners; i++) {
        AKA_STORE(&state->learners[i].in_use, taken[i]);
    }
}
