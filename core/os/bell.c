#include "aka/os/bell.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Any local process can send to an abstract name. This bounds what one costs
 * us between two looks at the connection. */
#define RINGS_PER_SILENCE 16

static socklen_t name_bell(struct sockaddr_un *address,
                           const struct aka_state *state,
                           const struct aka_pool *pool, uint32_t slot)
{
    static const char prefix[] = "\0aka-bell/";
    const uint64_t parts[] = {
        state->id, (uint64_t)((char *)&pool->slots[slot] - state->pools)};
    char *next = address->sun_path;

    address->sun_family = AF_UNIX;
    memcpy(next, prefix, sizeof prefix - 1);
    next += sizeof prefix - 1;
    for (size_t i = 0; i < AKA_COUNT_OF(parts); i++) {
        for (int shift = 60; shift >= 0; shift -= 4) {
            *next++ = "0123456789abcdef"[parts[i] >> shift & 0xf];
        }
    }
    return (socklen_t)(next - (char *)address);
}

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int aka_bell_open(const struct aka_state *state, const struct aka_pool *pool,
                  uint32_t slot)
{
    struct sockaddr_un address;
    socklen_t size = name_bell(&address, state, pool, slot);
    int bell = open_socket();

    if (bell >= 0 && bind(bell, (struct sockaddr *)&address, size) != 0) {
        close(bell);
        return -1;
    }
    return bell;
}

bool aka_bell_ring(int from, const struct aka_state *state,
                   const struct aka_pool *pool, uint32_t slot)
{
    struct sockaddr_un address;
    socklen_t size = name_bell(&address, state, pool, slot);
    int sender = from >= 0 ? from : open_socket();
    bool rung;

    if (sender < 0) {
        return false;
    }
    rung =
        sendto(sender, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&address, size)
        == 1;
    if (sender != from) {
        close(sender);
    }
    return rung;
}

void aka_bell_silence(int bell)
{
    char ring;

    for (int i = 0; i < RINGS_PER_SILENCE && recv(bell, &ring, 1, 0) >= 0;
         i++) {
    }
}
