/* SPDX-License-Identifier: Apache-2.0 */
/* Why something failed, kept until the terminal is ready to show it. */
#ifndef AKACTL_PROBLEM_H
#define AKACTL_PROBLEM_H

struct problem {
    char text[8192];
};

void problem_set(struct problem *problem, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
