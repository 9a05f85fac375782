/* SPDX-License-Identifier: Apache-2.0 */
/* Values that are allowed, but are probably not what was meant. */
#include <stdio.h>

#include "aka/config/settings.h"
#include "aka/str.h"

/* From these on, a bare number is likelier to be milliseconds than seconds. A
 * first timeout may well be tens of seconds; a floor or a bin is far less. */
#define SHORT_UNLIKELY_S 10
#define START_UNLIKELY_S 100
#define MAX_UNLIKELY_S 5000

/* The number in the value that seems to lack its unit, or 0. */
static double find_bare_number(enum aka_setting which, struct aka_str value)
{
    struct aka_str word;
    double number;

    if (which == AKA_SETTING_MIN || which == AKA_SETTING_MAX) {
        int unlikely_s =
            which == AKA_SETTING_MIN ? SHORT_UNLIKELY_S : MAX_UNLIKELY_S;

        return aka_str_number(value, &number) && number >= unlikely_s ? number
                                                                      : 0;
    }
    while (which == AKA_SETTING_POLICY && aka_str_next(&value, &word)) {
        bool is_bin = aka_str_strip(&word, "bin=");

        if ((is_bin || aka_str_strip(&word, "start="))
            && aka_str_number(word, &number)
            && number >= (is_bin ? SHORT_UNLIKELY_S : START_UNLIKELY_S)) {
            return number;
        }
    }
    return 0;
}

enum aka_mistake aka_settings_check(enum aka_setting which, const char *name,
                                    const char *value, aka_us ceiling_us,
                                    char *line, size_t size)
{
    struct aka_str word = aka_str_trimmed(value);
    double bare = find_bare_number(which, word);
    aka_us given_us;

    if (bare > 0) {
        (void)snprintf(line, size,
                       "%s: %g has no unit, so it means %g seconds. Write %gms "
                       "for milliseconds, or %gs if you mean seconds",
                       name, bare, bare, bare, bare);
        return AKA_MISTAKE_NO_UNIT;
    }
    if (which == AKA_SETTING_MIN && ceiling_us > 0
        && aka_str_duration(word, &given_us) && given_us >= ceiling_us) {
        (void)snprintf(line, size,
                       "%s: %g seconds is not below KeepAliveTimeout (%g "
                       "seconds), so no connection is closed early. Write a "
                       "shorter time, such as 200ms",
                       name, (double)given_us / AKA_SECOND,
                       (double)ceiling_us / AKA_SECOND);
        return AKA_MISTAKE_MIN_TOO_LONG;
    }
    if (which == AKA_SETTING_MAX && aka_str_duration(word, &given_us)
        && given_us < ceiling_us) {
        (void)snprintf(line, size,
                       "%s: %g seconds is below KeepAliveTimeout (%g seconds), "
                       "which applies instead. To close idle connections "
                       "sooner, lower KeepAliveTimeout too",
                       name, (double)given_us / AKA_SECOND,
                       (double)ceiling_us / AKA_SECOND);
        return AKA_MISTAKE_MAX_TOO_SHORT;
    }
    return AKA_MISTAKE_NONE;
}
