/* SPDX-License-Identifier: Apache-2.0 */
/* The gateway never waits for more bytes than a whole ClientHello has. */
#include "fuzz.h"

#include "aka/gateway/hello.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct aka_hello whole =
        aka_hello_read((struct aka_str){(const char *)data, size});

    REQUIRE(whole.needed_bytes == 0 || whole.needed_bytes > size);
    /* One that could be read is sound, and so is each start of it. */
    for (size_t length = 0; whole.lacks_server_name && length < size;
         length++) {
        REQUIRE(aka_hello_read((struct aka_str){(const char *)data, length})
                    .needed_bytes
                <= size);
    }
    return 0;
}
