/* SPDX-License-Identifier: Apache-2.0 */
/* The settings, and the one parser behind the directives and the variables. */
#ifndef AKA_SETTINGS_H
#define AKA_SETTINGS_H

#include "aka/address.h"

#define AKA_RANGES_MAX 256U

enum aka_mode {
    AKA_MODE_ON,
    AKA_MODE_OBSERVE,
    AKA_MODE_OFF
};
enum aka_policy {
    AKA_POLICY_AUTO,
    AKA_POLICY_KNEE
};
enum aka_server {
    AKA_SERVER_HTTPD,
    AKA_SERVER_HTTP1
};

enum aka_setting {
    AKA_SETTING_MODE,
    AKA_SETTING_POLICY,
    AKA_SETTING_MIN,
    AKA_SETTING_PROTECT,
    AKA_SETTING_SERVER,
    AKA_SETTING_SHARE,
    AKA_SETTING_MEMORY,
    AKA_SETTING_MAX,
    AKA_SETTINGS
};

struct aka_knee_params {
    uint32_t window; /* waits per adjustment */
    aka_us bin_us;
    double target;
    double alpha;
    aka_us start_us; /* 0: the ceiling */
};

/* The ranges are the caller's, and settings that inherit them share them. */
struct aka_protect {
    bool private_ranges;
    uint32_t count;
    uint32_t capacity;
    struct aka_range *ranges;
};

enum aka_budget_kind {
    AKA_BUDGET_AUTO,
    AKA_BUDGET_OFF,
    AKA_BUDGET_BYTES,
    AKA_BUDGET_PERCENT
};

/* The memory that the children may take. */
struct aka_budget {
    enum aka_budget_kind kind;
    uint64_t bytes; /* for AKA_BUDGET_BYTES */
    double percent; /* for AKA_BUDGET_PERCENT: above 0, and at most 100 */
};

/* Private to a process, and constant once the server runs. */
struct aka_settings {
    unsigned given; /* bit n: enum aka_setting n was set */
    enum aka_mode mode;
    enum aka_policy policy;
    enum aka_server server;
    aka_us floor_us;
    aka_us max_us; /* 0 if it is not set; see aka_settings_max_us() */
    struct aka_knee_params knee;
    struct aka_protect protect;
    bool share;
    struct aka_budget memory;
};

/* Why a value was refused. `word` points into the value. */
struct aka_refusal {
    const char *word;
    size_t word_length;
    const char *allowed;
};

void aka_settings_init(struct aka_settings *settings);

/* Settings start with no place for protected ranges. This gives them one that
 * must outlive them, and moves there the ranges that they have. */
void aka_settings_store_ranges(struct aka_settings *settings,
                               struct aka_range *ranges, uint32_t capacity);

/* Applies one value. A second list of protected peers adds to the first. On
 * failure the settings are unchanged and `refusal` is filled in. */
bool aka_settings_parse(struct aka_settings *settings, enum aka_setting which,
                        const char *value, struct aka_refusal *refusal);

/* Takes from `base` whatever `settings` was not given, and what only the whole
 * server can have: the gateway and the memory budget. */
void aka_settings_inherit(struct aka_settings *settings,
                          const struct aka_settings *base);

/* The longest that the gateway may keep an idle connection. It is never less
 * than `ceiling_us`, which is KeepAliveTimeout, or 0 with KeepAlive Off. In
 * that case it is 0 too. */
aka_us aka_settings_max_us(const struct aka_settings *settings,
                           aka_us ceiling_us);

bool aka_settings_protects(const struct aka_settings *settings,
                           const struct aka_address *peer);

/* Whether a peer on this host is, listed or not. It is most often a proxy. */
bool aka_settings_protects_host(const struct aka_settings *settings);

/* Whether the operator has written that no peer is protected. */
bool aka_settings_protects_none(const struct aka_settings *settings);

/* Writes one line, with no newline, that names the setting, the value and
 * what is allowed. */
void aka_refusal_format(const struct aka_refusal *refusal, const char *name,
                        const char *value, char *line, size_t size);

/* A value that is allowed, but is probably not what was meant. */
enum aka_mistake {
    AKA_MISTAKE_NONE,
    AKA_MISTAKE_NO_UNIT,      /* milliseconds, written as a bare number */
    AKA_MISTAKE_MIN_TOO_LONG, /* it leaves nothing to adapt */
    AKA_MISTAKE_MAX_TOO_SHORT /* KeepAliveTimeout applies in its place */
};

/* Looks over a value that aka_settings_parse() took. For a mistake it writes
 * one line that says what to write instead. `ceiling_us` is the server's own
 * timeout, or 0 if that is not known. */
enum aka_mistake aka_settings_check(enum aka_setting which, const char *name,
                                    const char *value, aka_us ceiling_us,
                                    char *line, size_t size);

/* Both accept any number, since it may come from shared memory. */
const char *aka_mode_name(uint32_t mode);
const char *aka_policy_name(uint32_t policy);

#endif
