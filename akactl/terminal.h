/* SPDX-License-Identifier: Apache-2.0 */
/* Standard output, and the terminal behind it if there is one. */
#ifndef AKACTL_TERMINAL_H
#define AKACTL_TERMINAL_H

#include <stdio.h>

#include "text.h"

enum key {
    KEY_NONE,
    KEY_QUIT,
    KEY_NEXT,
    KEY_PREVIOUS
};

struct aka_output output_to(FILE *file);

/* What suits the terminal and the locale, or 80 columns of ASCII. */
struct aka_text_style terminal_style(void);
unsigned terminal_rows(void);

/* Whether there is a screen that can be taken over. */
bool terminal_is_screen(void);

/* Takes over the screen and the keyboard, until terminal_leave(). */
void terminal_enter(void);
void terminal_leave(void);

/* Replaces the screen with the lines that fit, and `footer` on the last. */
void terminal_show(const char *lines, const char *footer);

/* Waits for a key, a signal or the time. A signal to stop is KEY_QUIT. */
enum key terminal_wait(aka_us timeout_us);

#endif
