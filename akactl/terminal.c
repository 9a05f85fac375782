/* SPDX-License-Identifier: Apache-2.0 */
#include "terminal.h"

#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "aka/os/clock.h"

/* The alternate screen, with no cursor. */
#define ENTER "\033[?1049h\033[?25l"
#define LEAVE "\033[?25h\033[?1049l"
#define CLEAR_LINE "\033[2K"
#define DIM "\033[2m"
#define PLAIN "\033[m"

static const int signals[] = {SIGINT,  SIGTERM, SIGHUP,
                              SIGQUIT, SIGTSTP, SIGWINCH};

static struct termios saved_modes;
static sigset_t saved_mask;
static bool has_screen;
static bool has_keyboard;
static volatile sig_atomic_t must_quit;
static volatile sig_atomic_t must_suspend;

void fail(const char *format, ...)
{
    va_list arguments;

    if (has_screen) {
        terminal_leave();
    }
    va_start(arguments, format);
    vwarnx(format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

static void write_to_file(void *file, const char *text, size_t length)
{
    fwrite(text, 1, length, file);
}

struct aka_writer output_to(FILE *file)
{
    return (struct aka_writer){write_to_file, file};
}

static struct winsize window_size(void)
{
    struct winsize size = {0};

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0
        || size.ws_row == 0) {
        return (struct winsize){.ws_row = 24, .ws_col = 80};
    }
    return size;
}

struct aka_text_style terminal_style(void)
{
    return (struct aka_text_style){window_size().ws_col, AKA_TOP_ROWS, false};
}

bool terminal_is_screen(void)
{
    const char *term = getenv("TERM");

    return isatty(STDOUT_FILENO) && term && strcmp(term, "dumb") != 0;
}

unsigned terminal_rows(void)
{
    return window_size().ws_row;
}

static void note_signal(int number)
{
    if (number == SIGTSTP) {
        must_suspend = 1;
    }
    else if (number != SIGWINCH) {
        must_quit = 1;
    }
}

/* They are let in only during the wait, so that none is missed before it. */
static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = note_signal};
    sigset_t caught;

    sigemptyset(&caught);
    for (size_t i = 0; i < AKA_COUNT_OF(signals); i++) {
        sigaddset(&caught, signals[i]);
        sigaction(signals[i], &action, NULL);
    }
    sigprocmask(SIG_BLOCK, &caught, &saved_mask);
}

void terminal_enter(void)
{
    catch_signals();
    has_keyboard = tcgetattr(STDIN_FILENO, &saved_modes) == 0;
    if (has_keyboard) {
        struct termios modes = saved_modes;

        modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        modes.c_cc[VMIN] = 1;
        modes.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    }
    has_screen = true;
    fputs(ENTER, stdout);
}

void terminal_leave(void)
{
    has_screen = false;
    fputs(LEAVE, stdout);
    fflush(stdout);
    if (has_keyboard) {
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved_modes);
    }
    sigprocmask(SIG_SETMASK, &saved_mask, NULL);
}

void terminal_show(const char *lines, const char *footer)
{
    struct winsize size = window_size();

    for (unsigned row = 1; row < size.ws_row; row++) {
        size_t length = strcspn(lines, "\n");

        printf("\033[%uH" CLEAR_LINE "%.*s", row,
               (int)aka_min((int64_t)length, size.ws_col), lines);
        lines += length + (lines[length] != '\0');
    }
    printf("\033[%uH" CLEAR_LINE DIM "%.*s" PLAIN, (unsigned)size.ws_row,
           (int)size.ws_col, footer);
    fflush(stdout);
}

bool terminal_wait(aka_us timeout_us)
{
    struct pollfd keyboard = {has_keyboard ? STDIN_FILENO : -1, POLLIN, 0};
    struct timespec timeout = aka_timespec(timeout_us);
    int ready = ppoll(&keyboard, 1, &timeout, &saved_mask);
    char key = 0;

    if (must_suspend) {
        must_suspend = 0;
        terminal_leave();
        raise(SIGSTOP);
        terminal_enter();
    }
    return !must_quit
           && (ready <= 0 || (read(STDIN_FILENO, &key, 1) == 1 && key != 'q'));
}
