/* SPDX-License-Identifier: Apache-2.0 */
#include "harness.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "aka/state/region.h"
#include "state/layout.h"

/* The shim's memfd is among the first descriptors. */
#define FDS_SEARCHED 256

int listener = -1;

static struct sockaddr_in address;
static struct aka_state state;
static uint64_t counted_before[AKA_COUNTERS];

static bool is_region(int fd)
{
    char path[32];
    char target[64] = "";

    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return readlink(path, target, sizeof target - 1) > 0
           && strstr(target, AKA_REGION_NAME);
}

static void attach(void)
{
    struct stat status;
    void *memory;
    int fd = 0;

    while (fd < FDS_SEARCHED && !is_region(fd)) {
        fd++;
    }
    assert_int_equal(fstat(fd, &status), 0);
    memory = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    assert_int_equal(aka_state_attach(&state, memory, (size_t)status.st_size),
                     AKA_STATE_OK);
}

static void start_listening(void)
{
    socklen_t size = sizeof address;

    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size),
                     0);
    assert_int_equal(listen(listener, 64), 0);
}

int set_up(void **unused)
{
    (void)unused;
    if (listener < 0) {
        attach();
        start_listening();
    }
    for (unsigned i = 0; i < AKA_COUNTERS; i++) {
        counted_before[i] = AKA_LOAD(&state.vhosts->counters[i]);
    }
    return 0;
}

int tear_down(void **unused)
{
    (void)unused;
    assert_int_equal(tracked(), 0);
    return 0;
}

struct pair connected(void)
{
    struct pair pair = {.client = socket(AF_INET, SOCK_STREAM, 0)};
    int on = 1;

    assert_int_equal(
        connect(pair.client, (struct sockaddr *)&address, sizeof address), 0);
    pair.server = accept(listener, NULL, NULL);
    assert_int_equal(
        setsockopt(pair.server, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), 0);
    return pair;
}

void hang_up(struct pair pair)
{
    close(pair.server);
    close(pair.client);
}

void put(int fd, const char *text)
{
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

void expect(int fd, const char *text)
{
    char bytes[256];

    assert_int_equal(recv(fd, bytes, strlen(text), MSG_WAITALL), strlen(text));
    assert_memory_equal(bytes, text, strlen(text));
}

void exchange(struct pair pair)
{
    put(pair.client, REQUEST);
    expect(pair.server, REQUEST);
    put(pair.server, RESPONSE);
    expect(pair.client, RESPONSE);
}

struct pair idle_pair(void)
{
    struct pair pair = connected();

    exchange(pair);
    return pair;
}

int poll_input(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms);
}

void assert_cut(int fd)
{
    char byte;

    assert_int_equal(poll_input(fd, PATIENCE_MS), 1);
    assert_int_equal(read(fd, &byte, 1), 0);
}

void assert_kept(int fd)
{
    aka_us started_us = aka_now_us();

    assert_int_equal(poll_input(fd, OUTLAST_MS), 0);
    assert_true(aka_now_us() - started_us >= AKA_MS * OUTLAST_MS);
}

uint64_t counted(enum aka_counter counter)
{
    return AKA_LOAD(&state.vhosts->counters[counter]) - counted_before[counter];
}

uint32_t queued(void)
{
    return aka_census_of_server(&state).counts[AKA_CENSUS_QUEUED];
}

uint32_t tracked(void)
{
    struct aka_census census = aka_census_of_server(&state);

    return aka_census_occupied(&census) + census.counts[AKA_CENSUS_QUEUED];
}

enum aka_inactive inactive(void)
{
    return aka_state_inactive(&state);
}
