/* SPDX-License-Identifier: Apache-2.0 */
/* The classes of a request. The queue orders by them, and reports name them.
 *
 * A request has one class at each level. Its route is a chain of ever narrower
 * classes, and so is its client. A run of digits counts as any other, so
 * /post/17 and /post/204 are in the same classes. */
#ifndef AKA_QUEUE_CLASS_H
#define AKA_QUEUE_CLASS_H

#include "aka/address.h"
#include "aka/str.h"

/* The examples are for GET shop.example/a/b/c/d.php?s=cats&page=2. */
enum aka_level {
    AKA_LEVEL_HOST,         /* shop.example */
    AKA_LEVEL_DIRECTORY,    /* a/ */
    AKA_LEVEL_SUBDIRECTORY, /* b/ */
    AKA_LEVEL_PATH,         /* c/d.php, and GET */
    AKA_LEVEL_QUERY,        /* that there is one */
    AKA_LEVEL_NAME,         /* s */
    AKA_LEVEL_VALUE,        /* cats */
    AKA_LEVEL_NAMES,        /* s and page */
    AKA_LEVEL_NETWORK,      /* the client's /24, or /48 in IPv6 */
    AKA_LEVEL_ADDRESS,      /* its address, or /64 in IPv6 */
    AKA_LEVELS
};

#define AKA_LEVEL_ROUTE AKA_LEVEL_NAMES /* the narrowest of the route */

struct aka_request {
    struct aka_str method;
    struct aka_str host;
    struct aka_str target;     /* the path and the query, as they were sent */
    struct aka_address client; /* the forwarded one, if the proxy is trusted */
};

/* SipHash-2-4 and its secret. The module passes apr_siphash24(). */
struct aka_hasher {
    uint64_t (*hash)(const void *bytes, size_t length,
                     const unsigned char secret[16]);
    unsigned char secret[16];
};

struct aka_classes {
    uint64_t keys[AKA_LEVELS]; /* equal where two requests share a class */

    uint64_t exact; /* the route's key if nothing were pooled */

    /* The host's own key, also while it is pooled with other new ones. */
    uint64_t host;

    /* The program that sent it: by its User-Agent, and if it has none, also by
     * its address. The queue sets them, unless it is a browser. */
    uint64_t senders[2];

    /* The route's host and extension, as one. Requests that share those often
     * share an application. */
    uint64_t application;

    /* A bit for each level whose text has hardly been seen. All such texts
     * under one parent are one class, so that ever new paths or addresses make
     * one large class and not many small ones. */
    uint16_t pooled;
};

/* Counts a sighting of the class, and says whether it has been seen enough to
 * stand alone. */
typedef bool aka_sighting_fn(uint64_t key, void *context);

/* With no `sight`, nothing is pooled. */
struct aka_classes aka_classes_of(const struct aka_request *request,
                                  const struct aka_hasher *hasher,
                                  aka_sighting_fn *sight, void *context);

/* Writes the name of the request's class at `level`, cut to fit and terminated.
 * A star stands for a pooled text, for digits, and for whatever may follow.
 * The directory above is named shop.example/a/ and a star, and the name is
 * "GET shop.example/a/b/c/d.php?s=". A query's values are never written, so two
 * classes can have one name. Bytes that are not printable ASCII become %XX. */
void aka_class_name(const struct aka_request *request, enum aka_level level,
                    uint16_t pooled, char *name, size_t size);

#endif
