/* SPDX-License-Identifier: Apache-2.0 */
/* A value is either refused in one line, changing nothing, or leaves settings
 * that the policies can use. The first byte picks the setting. */
#include "fuzz.h"

#include "aka/config/settings.h"
#include "aka/str.h"

static bool is_duration(aka_us duration_us)
{
    return duration_us >= AKA_MS && duration_us <= AKA_DURATION_MAX;
}

static void check_usable(const struct aka_settings *settings)
{
    const struct aka_knee_params *knee = &settings->knee;
    const struct aka_budget *memory = &settings->memory;

    REQUIRE(is_duration(settings->floor_us) && is_duration(knee->bin_us));
    REQUIRE(settings->max_us == 0 || is_duration(settings->max_us));
    REQUIRE(knee->start_us == 0 || is_duration(knee->start_us));
    REQUIRE(knee->window >= 10 && knee->window <= 100000);
    REQUIRE(knee->target > 0 && knee->target < 1);
    REQUIRE(knee->alpha >= 0 && knee->alpha < 1);
    REQUIRE(
        memory->kind != AKA_BUDGET_BYTES
        || (memory->bytes >= AKA_SIZE_MIN && memory->bytes <= AKA_SIZE_MAX));
    REQUIRE(memory->kind != AKA_BUDGET_PERCENT
            || (memory->percent > 0 && memory->percent <= 100));
    REQUIRE(settings->protect.count <= AKA_RANGES_MAX);
    for (uint32_t i = 0; i < settings->protect.count; i++) {
        REQUIRE(
            aka_settings_protects(settings, &settings->protect.ranges[i].base));
    }
}

static void check_refusal(const struct aka_refusal *refusal, const char *value)
{
    char line[512];

    REQUIRE(refusal->word >= value);
    REQUIRE(refusal->word + refusal->word_length <= value + strlen(value));
    aka_refusal_format(refusal, "NAME", value, line, sizeof line);
    REQUIRE(strstr(line, refusal->allowed) != NULL);
    REQUIRE(strpbrk(line, "\r\n") == NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    enum aka_setting which = (enum aka_setting)(take(&input, 1) % AKA_SETTINGS);
    char *value = strndup((const char *)input.data, input.size);
    struct aka_settings settings;
    struct aka_refusal refusal;
    struct aka_range ranges[AKA_RANGES_MAX];
    char line[512];

    REQUIRE(value != NULL);
    aka_settings_init(&settings);
    aka_settings_store_ranges(&settings, ranges, AKA_RANGES_MAX);
    if (!aka_settings_parse(&settings, which, value, &refusal)) {
        REQUIRE(settings.given == 0 && settings.protect.count == 0);
        REQUIRE(settings.policy == AKA_POLICY_AUTO);
        check_refusal(&refusal, value);
    }
    else if (aka_settings_check(which, "NAME", value, AKA_SECOND, line,
                                sizeof line)
             != AKA_MISTAKE_NONE) {
        REQUIRE(strstr(line, "seconds") != NULL);
    }
    check_usable(&settings);
    free(value);
    return 0;
}
