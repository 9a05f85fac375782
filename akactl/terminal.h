/* SPDX-License-Identifier: Apache-2.0 */
/* Standard output, and the terminal behind it if there is one. */
#ifndef AKACTL_TERMINAL_H
#define AKACTL_TERMINAL_H

#include <stdio.h>

#include "text.h"

/* Gives the screen back, prints the message and exits. */
_Noreturn void fail(const char *format, ...)
    __attribute__((format(printf, 1, 2)));

struct aka_writer output_to(FILE *file);

/* What suits the terminal, or 80 columns. */
struct aka_text_style terminal_style(void);
unsigned terminal_rows(void);

/* Whether there is a screen that can be taken over. */
bool terminal_is_screen(void);

/* Takes over the screen and the keyboard, until terminal_leave(). */
void terminal_enter(void);
void terminal_leave(void);

/* Replaces the screen with the lines that fit, and `footer` on the last. */
void terminal_show(const char *lines, const char *footer);

/* Waits for a key, a signal or the time. False if the user has had enough. */
bool terminal_wait(aka_us timeout_us);

#endif
