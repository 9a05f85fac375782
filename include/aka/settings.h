/* The settings, and the one parser behind the directives and the variables. */
#ifndef AKA_SETTINGS_H
#define AKA_SETTINGS_H

#include "aka/address.h"
#include "aka/knee.h"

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
    AKA_SETTINGS
};

struct aka_protect {
    bool private_ranges;
    uint32_t count;
    struct aka_range ranges[AKA_RANGES_MAX];
};

/* Private to a process, and constant once the server runs. */
struct aka_settings {
    unsigned given; /* bit n: enum aka_setting n was set */
    enum aka_mode mode;
    enum aka_policy policy;
    enum aka_server server;
    aka_us floor_us;
    struct aka_knee_params knee;
    struct aka_protect protect;
};

/* Why a value was refused. `word` points into the value. */
struct aka_refusal {
    const char *word;
    size_t word_length;
    const char *allowed;
};

void aka_settings_init(struct aka_settings *settings);

/* Applies one value. A second list of protected peers adds to the first. On
 * failure the settings are unchanged and `refusal` is filled in. */
bool aka_settings_parse(struct aka_settings *settings, enum aka_setting which,
                        const char *value, struct aka_refusal *refusal);

/* Takes from `base` whatever `settings` was not given. */
void aka_settings_inherit(struct aka_settings *settings,
                          const struct aka_settings *base);

bool aka_settings_protects(const struct aka_settings *settings,
                           const struct aka_address *peer);

/* Writes one line, with no newline, that names the setting, the value and
 * what is allowed. */
void aka_refusal_format(const struct aka_refusal *refusal, const char *name,
                        const char *value, char *line, size_t size);

/* Both accept any number, since it may come from shared memory. */
const char *aka_mode_name(uint32_t mode);
const char *aka_policy_name(uint32_t policy);

#endif
