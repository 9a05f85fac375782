/* SPDX-License-Identifier: Apache-2.0 */
/* akactl's status and top lists, in the form of the other renderers. */
#ifndef UNIT_RENDER_TEXT_H
#define UNIT_RENDER_TEXT_H

#include "akactl/text.h"

static inline void render_text(const struct aka_writer *out,
                               const struct aka_snapshot *snapshot)
{
    const struct aka_text_style style = {80, AKA_TOP_ROWS, false};

    aka_text_status(out, snapshot, &style);
    aka_text_top(out, snapshot, &style);
}

#endif
