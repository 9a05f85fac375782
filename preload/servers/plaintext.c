/* SPDX-License-Identifier: Apache-2.0 */
/* Stands between mod_ssl and OpenSSL's read calls.
 *
 * The shim does not export SSL_read. That would take the calls of every library
 * in every program, and a process may hold several OpenSSLs, some out of
 * RTLD_NEXT's reach: to pass a call to the wrong one is a crash. Instead it
 * replaces the address that the dynamic linker gave mod_ssl, and only where
 * that is the very function to which it will pass the call on.
 *
 * SSL_peek is left alone, as what it shows is read again. */
#include "plaintext.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include "real.h"

struct ssl;

typedef ElfW(Phdr) elf_segment;
typedef int read_fn(struct ssl *ssl, void *bytes, int size);
typedef int read_ex_fn(struct ssl *ssl, void *bytes, size_t size,
                       size_t *length);
typedef int is_server_fn(const struct ssl *ssl);

enum ssl_call {
    READ,
    READ_EX,
    IS_SERVER,
    SSL_CALLS
};

static const char *const names[SSL_CALLS] = {"SSL_read", "SSL_read_ex",
                                             "SSL_is_server"};
static _Atomic(aka_any_fn *) functions[SSL_CALLS];
static _Atomic(aka_plaintext_fn *) receiver;

/* mod_ssl is also the client of a proxied backend. */
static void pass_on(const struct ssl *ssl, const void *bytes, size_t length)
{
    if (((is_server_fn *)AKA_LOAD(&functions[IS_SERVER]))(ssl)) {
        AKA_LOAD (&receiver)(bytes, length);
    }
}

static int ssl_read(struct ssl *ssl, void *bytes, int size)
{
    int length = ((read_fn *)AKA_LOAD(&functions[READ]))(ssl, bytes, size);

    if (length > 0) {
        pass_on(ssl, bytes, (size_t)length);
    }
    return length;
}

static int ssl_read_ex(struct ssl *ssl, void *bytes, size_t size,
                       size_t *length)
{
    int result =
        ((read_ex_fn *)AKA_LOAD(&functions[READ_EX]))(ssl, bytes, size, length);

    if (result > 0) {
        pass_on(ssl, bytes, *length);
    }
    return result;
}

static aka_any_fn *replacement_for(aka_any_fn *function)
{
    if (function && function == AKA_LOAD(&functions[READ])) {
        return (aka_any_fn *)ssl_read;
    }
    if (function && function == AKA_LOAD(&functions[READ_EX])) {
        return (aka_any_fn *)ssl_read_ex;
    }
    return NULL;
}

static bool is_in_segment(const struct dl_phdr_info *object, uint32_t type,
                          uintptr_t address)
{
    for (unsigned i = 0; i < object->dlpi_phnum; i++) {
        const elf_segment *segment = &object->dlpi_phdr[i];

        if (segment->p_type == type
            && address - (object->dlpi_addr + segment->p_vaddr)
                   < segment->p_memsz) {
            return true;
        }
    }
    return false;
}

/* The dynamic linker has made every page read-only that ends within RELRO. */
static void overwrite(const struct dl_phdr_info *object,
                      _Atomic(aka_any_fn *) *slot, aka_any_fn *function)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    char *page = (char *)slot - (uintptr_t)slot % page_bytes;

    if (!is_in_segment(object, PT_GNU_RELRO,
                       (uintptr_t)page + page_bytes - 1)) {
        atomic_store(slot, function);
    }
    else if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) == 0) {
        atomic_store(slot, function);
        mprotect(page, page_bytes, PROT_READ);
    }
}

/* To search by value needs no knowledge of any processor's relocations. */
static void redirect_segment(const struct dl_phdr_info *object,
                             const elf_segment *segment)
{
    const size_t step = sizeof(aka_any_fn *);
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;

    for (uintptr_t at = (start + step - 1) / step * step;
         at + step <= start + segment->p_filesz; at += step) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): ELF gives numbers */
        _Atomic(aka_any_fn *) *slot = (_Atomic(aka_any_fn *) *)at;
        aka_any_fn *replacement = replacement_for(AKA_LOAD(slot));

        if (replacement) {
            overwrite(object, slot, replacement);
        }
    }
}

static int redirect_if_mod_ssl(struct dl_phdr_info *object, size_t size,
                               void *ssl_module)
{
    (void)size;
    if (!is_in_segment(object, PT_LOAD, (uintptr_t)ssl_module)) {
        return 0;
    }
    for (unsigned i = 0; i < object->dlpi_phnum; i++) {
        const elf_segment *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W)) {
            redirect_segment(object, segment);
        }
    }
    return 1;
}

void aka_plaintext_follow(const void *ssl_module, aka_plaintext_fn *receive)
{
    /* Else one thread could protect the page as another writes to it. */
    static atomic_flag is_busy = ATOMIC_FLAG_INIT;

    if (!ssl_module || atomic_flag_test_and_set(&is_busy)) {
        return;
    }
    AKA_STORE(&receiver, receive);

    /* httpd loads its modules, and so their libraries, for all to see. */
    for (unsigned call = 0; call < SSL_CALLS; call++) {
        AKA_STORE(&functions[call], aka_find_function(RTLD_NEXT, names[call]));
    }
    if (AKA_LOAD(&functions[IS_SERVER])) {
        dl_iterate_phdr(redirect_if_mod_ssl, (void *)ssl_module);
    }
    atomic_flag_clear(&is_busy);
}
