/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/config/settings.h"

#include <stdio.h>
#include <string.h>

#include "aka/str.h"

#define WINDOW_MIN 10
#define WINDOW_MAX 100000
#define MAX_DEFAULT_US (120 * AKA_SECOND)

#define DURATION "a duration from 1ms to 24h, such as 400ms, 0.5s or 2min"
#define POLICY                                                                 \
    "auto, or knee [window=N] [bin=DURATION] [target=F] [alpha=F] "            \
    "[start=DURATION]"
#define PEERS                                                                  \
    "addresses or ranges, such as 192.0.2.7, 10.1, 10.0.0.0/8, "               \
    "10.0.0.0/255.0.0.0 or 2001:db8::/32, and private, or none by itself"
#define NO_HOST_NAME                                                           \
    "an address, as host names are not looked up: write the addresses that "   \
    "'getent ahosts NAME' prints, or for localhost 127.0.0.1 ::1"
#define BUDGET                                                                 \
    "auto, off, a size of 1M or more with its unit, such as 700M or 1.5G, "    \
    "or a percentage up to 100%"

/* The most of a value that a message repeats. */
#define QUOTE_MAX 100

static const char *const mode_names[] = {"on", "observe", "off"};
static const char *const policy_names[] = {"auto", "knee"};
static const char *const server_names[] = {"httpd", "http1"};

/* docs/how-it-works.md gives the reasons for the window and the bin. */
static const struct aka_knee_params knee_defaults = {
    .window = 200, .bin_us = 50 * AKA_MS, .target = 0.05, .alpha = 0.9};

/* Returns NULL, or what is allowed in place of `*word`, which starts out as
 * the whole value and may be narrowed to the part at fault. */
typedef const char *parse_fn(struct aka_settings *settings,
                             struct aka_str *word);

static int find_name(struct aka_str word, const char *const *names,
                     size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (aka_str_is(word, names[i])) {
            return (int)i;
        }
    }
    return -1;
}

static const char *parse_mode(struct aka_settings *settings,
                              struct aka_str *word)
{
    int mode = find_name(*word, mode_names, AKA_COUNT_OF(mode_names));

    if (mode < 0) {
        return "On, Observe or Off";
    }
    settings->mode = (enum aka_mode)mode;
    return NULL;
}

static const char *parse_server(struct aka_settings *settings,
                                struct aka_str *word)
{
    int server = find_name(*word, server_names, AKA_COUNT_OF(server_names));

    if (server < 0) {
        return "httpd or http1";
    }
    settings->server = (enum aka_server)server;
    return NULL;
}

static const char *parse_floor(struct aka_settings *settings,
                               struct aka_str *word)
{
    return aka_str_duration(*word, &settings->floor_us) ? NULL : DURATION;
}

static const char *parse_max(struct aka_settings *settings,
                             struct aka_str *word)
{
    return aka_str_duration(*word, &settings->max_us) ? NULL : DURATION;
}

static const char *parse_share(struct aka_settings *settings,
                               struct aka_str *word)
{
    settings->share = aka_str_is(*word, "on");
    return settings->share || aka_str_is(*word, "off") ? NULL : "On or Off";
}

static const char *parse_memory(struct aka_settings *settings,
                                struct aka_str *word)
{
    struct aka_budget budget = {.kind = AKA_BUDGET_AUTO};

    if (aka_str_is(*word, "off")) {
        budget.kind = AKA_BUDGET_OFF;
    }
    else if (aka_str_size(*word, &budget.bytes)) {
        budget.kind = AKA_BUDGET_BYTES;
    }
    else if (aka_str_percent(*word, &budget.percent)) {
        budget.kind = AKA_BUDGET_PERCENT;
    }
    else if (!aka_str_is(*word, "auto")) {
        return BUDGET;
    }
    settings->memory = budget;
    return NULL;
}

static bool parse_window(struct aka_str word, uint32_t *window)
{
    double number;

    if (memchr(word.text, '.', word.length) || !aka_str_number(word, &number)
        || number < WINDOW_MIN || number > WINDOW_MAX) {
        return false;
    }
    *window = (uint32_t)number;
    return true;
}

static const char *parse_knee_option(struct aka_knee_params *knee,
                                     struct aka_str word)
{
    if (aka_str_strip(&word, "window=")) {
        return parse_window(word, &knee->window)
                   ? NULL
                   : "a whole number from 10 to 100000";
    }
    if (aka_str_strip(&word, "bin=")) {
        return aka_str_duration(word, &knee->bin_us) ? NULL : DURATION;
    }
    if (aka_str_strip(&word, "start=")) {
        return aka_str_duration(word, &knee->start_us) ? NULL : DURATION;
    }
    if (aka_str_strip(&word, "target=")) {
        return aka_str_number(word, &knee->target) && knee->target > 0
                       && knee->target < 1
                   ? NULL
                   : "a number above 0 and below 1";
    }
    if (aka_str_strip(&word, "alpha=")) {
        return aka_str_number(word, &knee->alpha) && knee->alpha < 1
                   ? NULL
                   : "a number from 0 to below 1";
    }
    return POLICY;
}

static const char *parse_policy(struct aka_settings *settings,
                                struct aka_str *word)
{
    struct aka_str list = *word;
    int policy;

    aka_str_next(&list, word);
    policy = find_name(*word, policy_names, AKA_COUNT_OF(policy_names));
    if (policy < 0) {
        return POLICY;
    }
    settings->policy = (enum aka_policy)policy;
    settings->knee = knee_defaults;
    while (aka_str_next(&list, word)) {
        const char *allowed = policy == AKA_POLICY_KNEE
                                  ? parse_knee_option(&settings->knee, *word)
                                  : POLICY;

        if (allowed) {
            return allowed;
        }
    }
    return NULL;
}

/* Letters without a colon cannot be part of an address. */
static bool is_host_name(struct aka_str word)
{
    bool has_letter = false;

    for (size_t i = 0; i < word.length; i++) {
        char c = aka_lower(word.text[i]);

        if (c == ':' || c == '/') {
            return false;
        }
        has_letter |= c >= 'a' && c <= 'z';
    }
    return has_letter && !aka_str_is(word, "none");
}

static const char *add_range(struct aka_protect *protect, struct aka_str word)
{
    struct aka_range range;

    if (!aka_range_parse(&range, word.text, word.length)) {
        return is_host_name(word) ? NO_HOST_NAME : PEERS;
    }
    if (protect->count == protect->capacity) {
        return "at most 256 addresses and ranges";
    }
    protect->ranges[protect->count++] = range;
    return NULL;
}

static const char *parse_protect(struct aka_settings *settings,
                                 struct aka_str *word)
{
    struct aka_protect *protect = &settings->protect;
    struct aka_str list = *word;
    const char *allowed = NULL;

    if (aka_str_is(list, "none")) {
        protect->private_ranges = false;
        protect->count = 0;
        return NULL;
    }
    if (!aka_str_next(&list, word)) {
        return PEERS;
    }
    do {
        if (aka_str_is(*word, "private")) {
            protect->private_ranges = true;
        }
        else {
            allowed = add_range(protect, *word);
        }
    } while (!allowed && aka_str_next(&list, word));
    return allowed;
}

void aka_settings_init(struct aka_settings *settings)
{
    *settings = (struct aka_settings){.mode = AKA_MODE_ON,
                                      .policy = AKA_POLICY_AUTO,
                                      .server = AKA_SERVER_HTTPD,
                                      .floor_us = 50 * AKA_MS,
                                      .knee = knee_defaults,
                                      .share = true,
                                      .memory = {.kind = AKA_BUDGET_AUTO}};
}

void aka_settings_store_ranges(struct aka_settings *settings,
                               struct aka_range *ranges, uint32_t capacity)
{
    struct aka_protect *protect = &settings->protect;

    for (uint32_t i = 0; i < protect->count; i++) {
        ranges[i] = protect->ranges[i];
    }
    protect->ranges = ranges;
    protect->capacity = (uint32_t)aka_min(capacity, AKA_RANGES_MAX);
}

bool aka_settings_parse(struct aka_settings *settings, enum aka_setting which,
                        const char *value, struct aka_refusal *refusal)
{
    static parse_fn *const parsers[AKA_SETTINGS] = {
        [AKA_SETTING_MODE] = parse_mode,
        [AKA_SETTING_POLICY] = parse_policy,
        [AKA_SETTING_MIN] = parse_floor,
        [AKA_SETTING_PROTECT] = parse_protect,
        [AKA_SETTING_SERVER] = parse_server,
        [AKA_SETTING_SHARE] = parse_share,
        [AKA_SETTING_MEMORY] = parse_memory,
        [AKA_SETTING_MAX] = parse_max,
    };
    struct aka_settings draft = *settings;
    struct aka_str word = aka_str_trimmed(value);
    const char *allowed = parsers[which](&draft, &word);

    if (allowed) {
        *refusal = (struct aka_refusal){word.text, word.length, allowed};
        return false;
    }
    draft.given |= 1U << which;
    *settings = draft;
    return true;
}

static bool is_given(const struct aka_settings *settings,
                     enum aka_setting which)
{
    return (settings->given & (1U << which)) != 0;
}

void aka_settings_inherit(struct aka_settings *settings,
                          const struct aka_settings *base)
{
    if (!is_given(settings, AKA_SETTING_MODE)) {
        settings->mode = base->mode;
    }
    if (!is_given(settings, AKA_SETTING_POLICY)) {
        settings->policy = base->policy;
        settings->knee = base->knee;
    }
    if (!is_given(settings, AKA_SETTING_MIN)) {
        settings->floor_us = base->floor_us;
    }
    if (!is_given(settings, AKA_SETTING_MAX)) {
        settings->max_us = base->max_us;
    }
    if (!is_given(settings, AKA_SETTING_PROTECT)) {
        settings->protect = base->protect;
    }
    settings->share = base->share;
    settings->memory = base->memory;
    settings->given |= base->given;
}

aka_us aka_settings_max_us(const struct aka_settings *settings,
                           aka_us ceiling_us)
{
    aka_us max_us = settings->max_us > 0 ? settings->max_us : MAX_DEFAULT_US;

    return ceiling_us > 0 ? aka_max(max_us, ceiling_us) : 0;
}

bool aka_settings_protects_none(const struct aka_settings *settings)
{
    return is_given(settings, AKA_SETTING_PROTECT)
           && settings->protect.count == 0 && !settings->protect.private_ranges;
}

bool aka_settings_protects_host(const struct aka_settings *settings)
{
    return settings->policy == AKA_POLICY_AUTO
           && !aka_settings_protects_none(settings);
}

bool aka_settings_protects(const struct aka_settings *settings,
                           const struct aka_address *peer)
{
    const struct aka_protect *protect = &settings->protect;
    bool private_ranges = is_given(settings, AKA_SETTING_PROTECT)
                              ? protect->private_ranges
                              : settings->policy == AKA_POLICY_AUTO;

    for (uint32_t i = 0; i < protect->count; i++) {
        if (aka_range_contains(&protect->ranges[i], peer)) {
            return true;
        }
    }
    return private_ranges && aka_address_is_private(peer);
}

void aka_refusal_format(const struct aka_refusal *refusal, const char *name,
                        const char *value, char *line, size_t size)
{
    struct aka_str whole = aka_str_trimmed(value);
    int whole_length = (int)aka_min((int64_t)whole.length, QUOTE_MAX);
    int word_length = (int)aka_min((int64_t)refusal->word_length, QUOTE_MAX);

    if (refusal->word_length == whole.length || refusal->word_length == 0) {
        (void)snprintf(line, size, "%s: bad value '%.*s': expected %s", name,
                       whole_length, whole.text, refusal->allowed);
    }
    else {
        (void)snprintf(line, size,
                       "%s: bad value '%.*s' in '%.*s': expected %s", name,
                       word_length, refusal->word, whole_length, whole.text,
                       refusal->allowed);
    }
    for (char *c = line; *c != '\0'; c++) {
        if ((unsigned char)*c < ' ') {
            *c = ' ';
        }
    }
}

const char *aka_mode_name(uint32_t mode)
{
    return mode < AKA_COUNT_OF(mode_names) ? mode_names[mode] : "unknown";
}

const char *aka_policy_name(uint32_t policy)
{
    return policy < AKA_COUNT_OF(policy_names) ? policy_names[policy]
                                               : "unknown";
}
