/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/http2/record.h"

char *aka_field_write(char *to, struct aka_field field)
{
    const uint32_t lengths[] = {(uint32_t)field.name.length,
                                (uint32_t)field.value.length};

    to = mempcpy(to, lengths, sizeof lengths);
    to = mempcpy(to, field.name.text, field.name.length);
    return mempcpy(to, field.value.text, field.value.length);
}

bool aka_field_next(struct aka_str *fields, struct aka_field *field)
{
    uint32_t lengths[2];

    if (fields->length < sizeof lengths) {
        return false;
    }
    memcpy(lengths, fields->text, sizeof lengths);
    if ((uint64_t)lengths[0] + lengths[1] > fields->length - sizeof lengths) {
        return false;
    }
    field->name = (struct aka_str){fields->text + sizeof lengths, lengths[0]};
    field->value = (struct aka_str){field->name.text + lengths[0], lengths[1]};
    fields->text += aka_field_size(*field);
    fields->length -= aka_field_size(*field);
    return true;
}

bool aka_field_is_hop_by_hop(struct aka_str name)
{
    return aka_str_is(name, "connection") || aka_str_is(name, "keep-alive")
           || aka_str_is(name, "proxy-connection")
           || aka_str_is(name, "transfer-encoding")
           || aka_str_is(name, "upgrade") || aka_str_is(name, "http2-settings");
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

struct aka_str aka_field_trimmed(struct aka_str value)
{
    while (value.length > 0 && is_blank(value.text[0])) {
        value = (struct aka_str){value.text + 1, value.length - 1};
    }
    while (value.length > 0 && is_blank(value.text[value.length - 1])) {
        value.length--;
    }
    return value;
}
