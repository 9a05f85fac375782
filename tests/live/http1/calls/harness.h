/* SPDX-License-Identifier: Apache-2.0 */
/* For programs that are both the server and its client, and run under a real
 * LD_PRELOAD. test_calls.py sets a fixed timeout of TIMEOUT_MS for them. */
#ifndef AKA_TESTS_HARNESS_H
#define AKA_TESTS_HARNESS_H

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

#include "aka/os/clock.h"
#include "aka/state/state.h"

#define TIMEOUT_MS 50
/* Long enough to show that a wait is not cut. */
#define OUTLAST_MS 200
/* For a wait that is expected to end by itself. */
#define PATIENCE_MS 10000

#define REQUEST "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define RESPONSE_HEAD "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"
#define RESPONSE RESPONSE_HEAD "ok"

/* The two ends of one connection. */
struct pair {
    int client;
    int server;
};

extern int listener;

/* The setup and the teardown of each test. The second fails if a connection
 * that was closed still has its slot. */
int set_up(void **unused);
int tear_down(void **unused);
#define SHIM_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

struct pair connected(void);
void hang_up(struct pair pair);

void put(int fd, const char *text);
void expect(int fd, const char *text);

/* A request and its response. */
void exchange(struct pair pair);
struct pair idle_pair(void);

int poll_input(int fd, int timeout_ms);
void assert_cut(int fd);
void assert_kept(int fd);

/* From the shared state. Counters start at zero in each test. */
uint64_t counted(enum aka_counter counter);
enum aka_inactive inactive(void);

/* Connections that no worker has touched, and all that the shim knows of. */
uint32_t queued(void);
uint32_t tracked(void);

#endif
