/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/handshake.h"

#include <errno.h>
#include <sched.h>

#include <openssl/err.h>

#include <apr_strings.h>
#include <http_main.h>
#include <http_protocol.h>
#include <mpm_common.h>
#include <util_filter.h>

#include "common/ssl.h"
#include "gateway/gateway.h"
#include "gateway/jobs.h"

/* Beside one thread for each CPU, so that a few that wait stop no others. More
 * would take the CPUs from requests in a flood of handshakes. */
#define SPARE_THREADS 4U

/* While they all wait, as for one server's OCSP responder. */
#define STALLED_THREADS_MAX 256

/* What mod_ssl and OpenSSL keep during an ordinary handshake. */
#define ORDINARY_BYTES (96L * 1024)

/* OpenSSL makes room for a message as soon as its length has come. */
#define MESSAGE_MAX_BYTES (176L * 1024)

/* Of input, before the other handshakes have their turn. */
#define READS_MAX 64

struct aka_handshake_job {
    struct aka_job job;
    struct aka_wire *wire;
    bool is_busy;
    unsigned rounds;

    /* The rest is the other thread's while it is busy. */
    int fd;
    union aka_sockaddr local;
    union aka_sockaddr peer;
    conn_rec *c;
    apr_bucket_brigade *bb;
    SSL *ssl;
    enum aka_handshake_result result;
    char protocol[16];
    int reads_left;
    int64_t received_bytes;
    bool has_ended;
    struct aka_buffer output;
    int64_t output_bytes;
};

static apr_thread_pool_t *threads;
static apr_pool_t *shared_pool; /* whose allocator has a mutex */
static conn_rec *lasting_connection;

/* It reads no more than OpenSSL asks for, so that what follows the handshake
 * stays in the socket. mod_ssl is never shown the end of input. */
static apr_status_t input_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                 ap_input_mode_t mode, apr_read_type_e block,
                                 apr_off_t wanted)
{
    struct aka_handshake_job *job = f->ctx;
    char bytes[APR_BUCKET_BUFF_SIZE];
    ssize_t got;

    (void)mode;
    (void)block;
    if (--job->reads_left < 0) {
        return APR_EAGAIN;
    }
    got = recv(job->fd, bytes, (size_t)aka_min(wanted, sizeof bytes),
               MSG_DONTWAIT);
    if (got <= 0) {
        job->has_ended = got == 0 || errno != EAGAIN;
        return APR_EAGAIN;
    }
    job->received_bytes += got;
    APR_BRIGADE_INSERT_TAIL(
        bb, apr_bucket_heap_create(bytes, (size_t)got, NULL, bb->bucket_alloc));
    return APR_SUCCESS;
}

static apr_status_t output_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct aka_handshake_job *job = f->ctx;

    while (!APR_BRIGADE_EMPTY(bb)) {
        apr_bucket *b = APR_BRIGADE_FIRST(bb);
        struct aka_str bytes;

        if (apr_bucket_read(b, &bytes.text, &bytes.length, APR_BLOCK_READ)
            == APR_SUCCESS) {
            aka_buffer_append(&job->output, bytes, &job->output_bytes);
        }
        apr_bucket_delete(b);
    }
    return APR_SUCCESS;
}

static ap_filter_rec_t *input_filter_handle;
static ap_filter_rec_t *output_filter_handle;

static void connect_mod_ssl(struct aka_handshake_job *job)
{
    apr_pool_t *pool;
    conn_rec *c;

    apr_pool_create(&pool, shared_pool);
    c = aka_hooks_create_connection(pool, &job->local, &job->peer,
                                    apr_bucket_alloc_create(pool));
    /* mod_ssl writes to this when it would block. */
    c->cs = apr_pcalloc(pool, sizeof *c->cs);
    ap_add_input_filter_handle(input_filter_handle, job, NULL, c);
    ap_add_output_filter_handle(output_filter_handle, job, NULL, c);
    job->c = c;
    job->bb = apr_brigade_create(pool, c->bucket_alloc);
    job->ssl = aka_ssl_open(c);
}

static void ignore_progress(const SSL *ssl, int where, int value)
{
    (void)ssl;
    (void)where;
    (void)value;
}

/* Frees all of mod_ssl's. Of its callbacks, only that for SSLKEYLOGFILE can
 * still be called, and it asks the connection for no more than a server. */
static void disconnect_mod_ssl(struct aka_handshake_job *job)
{
    bool is_kept = job->result == AKA_HANDSHAKE_DONE && SSL_up_ref(job->ssl);

    if (is_kept) {
        apr_cpystrn(job->protocol, ap_get_protocol(job->c),
                    sizeof job->protocol);
        SSL_set_bio(job->ssl, NULL, NULL);
    }
    apr_pool_destroy(job->c->pool);
    job->c = NULL;
    if (is_kept) {
        SSL_set_app_data(job->ssl, lasting_connection);
        SSL_set_info_callback(job->ssl, ignore_progress);
    }
    else {
        job->ssl = NULL;
        job->result = AKA_HANDSHAKE_FAILED;
    }
}

static void run(struct aka_job *own)
{
    struct aka_handshake_job *job = (struct aka_handshake_job *)own;
    apr_status_t rv = APR_EGENERAL;

    if (!job->c) {
        connect_mod_ssl(job);
    }
    job->reads_left = READS_MAX;
    if (job->ssl) {
        rv = ap_get_brigade(job->c->input_filters, job->bb, AP_MODE_INIT,
                            APR_NONBLOCK_READ, 0);
        apr_brigade_cleanup(job->bb);
    }
    if (job->c->aborted || !APR_STATUS_IS_EAGAIN(rv) || job->has_ended) {
        job->result = rv == APR_SUCCESS && !job->c->aborted
                          ? AKA_HANDSHAKE_DONE
                          : AKA_HANDSHAKE_FAILED;
        disconnect_mod_ssl(job);
    }
    ERR_clear_error();
}

static void done(struct aka_job *own)
{
    struct aka_handshake_job *job = (struct aka_handshake_job *)own;
    struct aka_wire *wire = job->wire;

    job->is_busy = false;
    wire->received_bytes += job->received_bytes;
    wire->overhead_bytes += job->received_bytes;
    if (job->received_bytes > 0) {
        wire->heard_us = aka_loop_now_us;
        job->rounds++;
    }
    job->received_bytes = 0;
    wire->is_readable |=
        job->reads_left < 0 || job->result != AKA_HANDSHAKE_WAITING;
    aka_wire_put(wire, aka_buffer_bytes(&job->output));
    aka_buffer_clear(&job->output, &job->output_bytes);
    if (job->result == AKA_HANDSHAKE_DONE) {
        aka_wire_set_tls(wire, job->ssl);
    }
    aka_loop_post(wire->source);
}

struct aka_handshake_job *aka_handshake_open(struct aka_wire *wire,
                                             const union aka_sockaddr *local,
                                             const union aka_sockaddr *peer)
{
    struct aka_handshake_job *job = ap_malloc(sizeof *job);

    *job = (struct aka_handshake_job){.job = {.run = run, .done = done},
                                      .wire = wire,
                                      .fd = wire->fd,
                                      .local = *local,
                                      .peer = *peer,
                                      .result = AKA_HANDSHAKE_WAITING};
    wire->is_readable = true;
    return job;
}

enum aka_handshake_result aka_handshake_advance(struct aka_handshake_job *job)
{
    if (!job->is_busy && job->result == AKA_HANDSHAKE_WAITING
        && job->wire->is_readable) {
        job->wire->is_readable = false;
        job->is_busy = true;
        aka_job_start(threads, &job->job);
    }
    return job->is_busy ? AKA_HANDSHAKE_BUSY : job->result;
}

const char *aka_handshake_protocol(const struct aka_handshake_job *job)
{
    return job->protocol;
}

/* After its first round, a client may have announced a message of any size. */
int64_t aka_handshake_bytes(const struct aka_handshake_job *job)
{
    return ORDINARY_BYTES
           + (job->rounds > 1
                      || job->wire->received_bytes > APR_BUCKET_BUFF_SIZE
                  ? MESSAGE_MAX_BYTES
                  : 0);
}

void aka_handshake_free(struct aka_handshake_job *job)
{
    if (job->c) {
        apr_pool_destroy(job->c->pool);
    }
    free(job);
}

static void *APR_THREAD_FUNC do_nothing(apr_thread_t *thread, void *data)
{
    (void)thread;
    return data;
}

void aka_handshakes_review(void)
{
    static apr_size_t last_run_count;
    apr_size_t run_count = apr_thread_pool_tasks_run_count(threads);
    int64_t waiting = (int64_t)apr_thread_pool_tasks_count(threads);
    int64_t count = (int64_t)apr_thread_pool_threads_count(threads);
    /* Threads beyond this number end as they fall idle. */
    apr_size_t usual = apr_thread_pool_idle_max_get(threads);

    if (waiting > 0 && run_count == last_run_count && count >= (int64_t)usual) {
        int64_t wanted = aka_min(count + waiting, STALLED_THREADS_MAX);

        apr_thread_pool_thread_max_set(threads,
                                       (apr_size_t)aka_max(wanted, count));
        /* APR makes a thread only as a task is added. */
        for (; count < wanted; count++) {
            apr_thread_pool_push(threads, do_nothing, NULL,
                                 APR_THREAD_TASK_PRIORITY_LOWEST, NULL);
        }
    }
    else if (count <= (int64_t)usual
             && apr_thread_pool_thread_max_get(threads) > usual) {
        apr_thread_pool_thread_max_set(threads, usual);
    }
    last_run_count = run_count;
}

bool aka_handshakes_start(void)
{
    apr_allocator_t *allocator;
    apr_thread_mutex_t *mutex;
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : CPU_COUNT(&cpus);

    input_filter_handle = ap_register_input_filter("AKA_WIRE", input_filter,
                                                   NULL, AP_FTYPE_NETWORK);
    output_filter_handle = ap_register_output_filter("AKA_WIRE", output_filter,
                                                     NULL, AP_FTYPE_NETWORK);
    lasting_connection = apr_pcalloc(aka_gateway.pool, sizeof(conn_rec));
    lasting_connection->base_server = ap_server_conf;
    apr_allocator_create(&allocator);
    apr_allocator_max_free_set(allocator, ap_max_mem_free);
    apr_pool_create_ex(&shared_pool, aka_gateway.pool, NULL, allocator);
    if (apr_thread_mutex_create(&mutex, APR_THREAD_MUTEX_DEFAULT, shared_pool)
        != APR_SUCCESS) {
        return false;
    }
    apr_allocator_mutex_set(allocator, mutex);
    threads = aka_threads_create((unsigned)count + SPARE_THREADS);
    return threads != NULL;
}
