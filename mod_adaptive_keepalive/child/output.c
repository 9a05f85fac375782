/* SPDX-License-Identifier: Apache-2.0 */
/* Takes the place of httpd's own output filter. Without TLS the child writes to
 * the client itself, and from the first byte that would block, the gateway
 * does. A request is logged only after its bytes have gone to one or the other.
 *
 * A script's fork has no channel, or its output could reach a later request's
 * client. It uses the socket as on stock. With none, it writes to a file in
 * memory, which the original process sends before its own next output. */
#include "child/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <apr_portable.h>
#include <apr_strings.h>
#include <http_connection.h>
#include <http_request.h>
#include <util_filter.h>

/* httpd's own filter keeps less than this back until more comes. */
#define WRITE_MIN 4096U

/* How much of a file is mapped at once, as in APR. */
#define MAPPED_MAX (4L << 20)

/* Of a script's forks. One may run on long after anybody reads its output. */
#define FORKS_BYTES_MAX (64L << 20)

static ap_filter_rec_t *filter_handle;

/* A child has one exchange at a time. */
static char gathered[AKA_FRAME_DATA_MAX];

static void fail(struct aka_exchange *exchange, apr_status_t rv)
{
    if (exchange->out.failure == APR_SUCCESS) {
        exchange->out.failure = rv;
    }
}

/* The gateway knows what went out, where the child could only add it up. */
static void correct_log(struct aka_exchange *exchange,
                        const struct aka_frame *reply)
{
    aka_exchange_log_bytes(
        exchange, 0, reply->reply.sent_bytes - exchange->out.logged_bytes);
    exchange->out.logged_bytes = reply->reply.sent_bytes;
}

void aka_child_output_fail(struct aka_exchange *exchange,
                           const struct aka_frame *abort)
{
    correct_log(exchange, abort);
    fail(exchange,
         abort->reply.error == ETIMEDOUT ? APR_TIMEUP : APR_ECONNRESET);
}

/* The gateway times the client, and answers in the end. */
static void wait_for(struct aka_exchange *exchange, enum aka_frame_wait what)
{
    struct aka_frame frame = {.type = AKA_FRAME_WAIT, .wait.what = what};
    const request_rec *r = exchange->r;
    char name[AKA_REQUEST_NAME_MAX];
    size_t name_bytes = 0;

    /* Such a child is of no use to others, and a stop has to wait for it. */
    if (what == AKA_WAIT_FOR_LOG && aka_gateways.has_single_use_children) {
        what = frame.wait.what = AKA_WAIT_FOR_ALL;
    }

    if (what == AKA_WAIT_FOR_LOG && r) {
        name_bytes = (size_t)apr_snprintf(name, sizeof name, "%s %s",
                                          r->useragent_ip, r->the_request);
        while (r->next) {
            r = r->next;
        }
        frame.wait.body_bytes = aka_max(r->clength, r->bytes_sent);
    }
    fail(exchange, aka_exchange_send(exchange, &frame,
                                     &(struct iovec){name, name_bytes}, 1, -1));
    while (!exchange->out.failure && frame.type != AKA_FRAME_GO_ON) {
        aka_exchange_receive(exchange, -1, &frame);
    }
    if (exchange->out.failure) {
        return;
    }
    exchange->out.credit_bytes = frame.reply.credit_bytes;
    exchange->out.has_waited = what == AKA_WAIT_FOR_ROOM;
    if (frame.reply.is_all_sent) {
        correct_log(exchange, &frame);
        exchange->out.is_relayed = false;
    }
    exchange->was_let_go = what == AKA_WAIT_FOR_LOG && !frame.reply.is_all_sent;
}

static bool may_write(const struct aka_exchange *exchange)
{
    return exchange->socket >= 0 && !exchange->out.is_relayed
           && !exchange->out.failure;
}

/* Takes the result of a write to the client, and returns how much went. */
static size_t note_written(struct aka_exchange *exchange, ssize_t written)
{
    if (written < 0 && errno != EAGAIN && errno != EINTR) {
        fail(exchange, APR_FROM_OS_ERROR(errno));
    }
    aka_exchange_log_bytes(exchange, 0, aka_max(written, 0));
    return (size_t)aka_max(written, 0);
}

static size_t write_gathered(struct aka_exchange *exchange, size_t length,
                             bool has_more)
{
    return note_written(exchange, send(exchange->socket, gathered, length,
                                       MSG_DONTWAIT | MSG_NOSIGNAL
                                           | (has_more ? MSG_MORE : 0)));
}

static void relay(struct aka_exchange *exchange, struct aka_frame *frame,
                  struct iovec part, int descriptor)
{
    size_t length = descriptor < 0 ? part.iov_len : (size_t)frame->file.length;
    struct aka_frame news;

    /* This is how a script finds out that its client has left. */
    while (exchange->out.is_relayed && !exchange->out.failure
           && aka_exchange_receive(exchange, 0, &news) == APR_SUCCESS) {
    }
    if (exchange->out.failure) {
        return;
    }
    length += aka_standin_overhead(exchange, length);
    aka_exchange_log_bytes(exchange, 0, (apr_off_t)length);
    exchange->out.logged_bytes += (int64_t)length;
    exchange->out.is_relayed = true;
    fail(exchange, aka_exchange_send(exchange, frame, &part, 1, descriptor));
}

static void flush(struct aka_exchange *exchange, bool has_more)
{
    size_t length = exchange->out.gathered;
    size_t done = length > 0 && may_write(exchange)
                      ? write_gathered(exchange, length, has_more)
                      : 0;

    exchange->out.gathered = 0;
    if (done == length) {
        return;
    }
    if (aka_work_is_disowned()) {
        if (lseek(exchange->out.forks_file, 0, SEEK_CUR) > FORKS_BYTES_MAX
            || write(exchange->out.forks_file, gathered, length)
                   != (ssize_t)length) {
            fail(exchange, APR_EPIPE);
        }
        return;
    }
    relay(exchange, &(struct aka_frame){.type = AKA_FRAME_OUTPUT},
          (struct iovec){gathered + done, length - done}, -1);
    exchange->out.credit_bytes -= (int64_t)(length - done);
    if (exchange->out.credit_bytes < 0 && !exchange->out.failure) {
        wait_for(exchange, AKA_WAIT_FOR_ROOM);
    }
}

static void gather(struct aka_exchange *exchange, struct aka_str bytes)
{
    while (bytes.length > 0 && !exchange->out.failure) {
        size_t room = sizeof gathered - exchange->out.gathered;
        size_t part = bytes.length < room ? bytes.length : room;

        memcpy(gathered + exchange->out.gathered, bytes.text, part);
        exchange->out.gathered += part;
        bytes = (struct aka_str){bytes.text + part, bytes.length - part};
        if (exchange->out.gathered == sizeof gathered) {
            flush(exchange, bytes.length > 0);
        }
    }
}

/* Reads to behind what is gathered, and returns how much. */
static size_t read_file(struct aka_exchange *exchange, int fd, off_t offset,
                        int64_t length)
{
    size_t room = sizeof gathered - exchange->out.gathered;
    ssize_t got;

    do {
        got = pread(fd, gathered + exchange->out.gathered,
                    (size_t)aka_min(length, (int64_t)room), offset);
    } while (got < 0 && errno == EINTR);
    if (got <= 0) {
        fail(exchange, got == 0 ? APR_EOF : APR_FROM_OS_ERROR(errno));
    }
    return (size_t)aka_max(got, 0);
}

/* Saves a copy, as on stock. Only the kernel reads the mapping, so a file that
 * shrinks raises no SIGBUS. Its last page would be filled with zeros, though,
 * so the last byte is left to a read, which then fails. Returns how much was
 * tried, which is 0 if the file cannot be mapped. */
static size_t write_mapped(struct aka_exchange *exchange, int fd,
                           const struct aka_file_range *range, size_t *done)
{
    size_t skipped = (size_t)(range->offset % sysconf(_SC_PAGESIZE));
    size_t length = (size_t)aka_min(range->length - 1, MAPPED_MAX);
    char *map = mmap(NULL, skipped + length, PROT_READ, MAP_SHARED, fd,
                     (off_t)range->offset - (off_t)skipped);

    if (map == MAP_FAILED) {
        return 0;
    }
    *done =
        note_written(exchange, send(exchange->socket, map + skipped, length,
                                    MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE));
    munmap(map, skipped + length);
    return length;
}

/* Returns false once the client's socket is full. */
static bool write_file(struct aka_exchange *exchange, int fd, bool may_map,
                       struct aka_file_range *range)
{
    off_t offset = (off_t)range->offset;
    size_t tried = 0;
    size_t done = 0;

    if (range->may_sendfile) {
        tried = (size_t)range->length;
        done = note_written(exchange,
                            sendfile(exchange->socket, fd, &offset, tried));
    }
    else if (may_map && range->length > (int64_t)sizeof gathered) {
        tried = write_mapped(exchange, fd, range, &done);
    }
    if (tried == 0) {
        tried = read_file(exchange, fd, offset, range->length);
        done = write_gathered(exchange, tried, (int64_t)tried < range->length);
    }
    range->offset += (int64_t)done;
    range->length -= (int64_t)done;
    return done == tried;
}

/* Whether it is the file that the URL names, and no script has had a say. */
static bool is_static(const request_rec *r, const char *name)
{
    for (; r && r->next; r = r->next) {
        if (!r->handler || strcmp(r->handler, "redirect-handler") != 0) {
            return false;
        }
    }
    return r && r->filename && name && strcmp(r->filename, name) == 0;
}

/* On stock a child runs nothing else until a file has been sent, and scripts
 * rely on that: one may write each download to a file named after its PID. So
 * the child may go on only if its scripts could not have written this file. */
static bool may_leave_file(const struct aka_exchange *exchange,
                           apr_file_t *file, int fd)
{
    const char *name = NULL;
    struct stat status;

    apr_file_name_get(&name, file);
    return is_static(exchange->r, name)
           || (exchange->r && name && fstat(fd, &status) == 0
               && status.st_uid != geteuid()
               && apr_time_make(status.st_ctim.tv_sec,
                                status.st_ctim.tv_nsec / 1000)
                      < exchange->r->request_time
               && faccessat(AT_FDCWD, name, W_OK, AT_EACCESS) != 0
               && errno != ENOENT);
}

static void send_file(struct aka_exchange *exchange,
                      const apr_bucket_file *file, int fd,
                      struct aka_frame *frame)
{
    flush(exchange, true);
    while (frame->file.length > 0 && may_write(exchange)
           && write_file(exchange, fd, file->can_mmap, &frame->file)) {
    }
    if (frame->file.length > 0) {
        relay(exchange, frame, (struct iovec){NULL, 0}, fd);
    }
    if (frame->file.length > 0 && !exchange->out.failure) {
        wait_for(exchange, may_leave_file(exchange, file->fd, fd)
                               ? AKA_WAIT_FOR_LOG
                               : AKA_WAIT_FOR_ALL);
    }
}

static void gather_file(struct aka_exchange *exchange, int fd, off_t offset,
                        int64_t length)
{
    while (length > 0 && !exchange->out.failure) {
        size_t got = read_file(exchange, fd, offset, length);

        offset += (off_t)got;
        length -= (int64_t)got;
        exchange->out.gathered += got;
        if (exchange->out.gathered == sizeof gathered) {
            flush(exchange, length > 0);
        }
    }
}

/* The original may add a response of its own, so no other request follows. */
static void take_from_forks(struct aka_exchange *exchange)
{
    off_t from = exchange->out.forks_offset;
    off_t to = exchange->out.forks_file < 0 || aka_work_is_disowned()
                   ? from
                   : lseek(exchange->out.forks_file, 0, SEEK_CUR);

    if (to > from) {
        exchange->out.forks_offset = to;
        exchange->c->keepalive = AP_CONN_CLOSE;
        gather_file(exchange, exchange->out.forks_file, from, to - from);
    }
}

/* Returns false for a bucket that has to be read like any other. */
static bool take_file(struct aka_exchange *exchange, const apr_bucket *b)
{
    apr_file_t *file = ((apr_bucket_file *)b->data)->fd;
    struct aka_frame frame = {
        .type = AKA_FRAME_FILE,
        .file = {b->start, (int64_t)b->length,
                 (apr_file_flags_get(file) & APR_FOPEN_SENDFILE_ENABLED) != 0}};
    apr_os_file_t fd = -1;

    /* Its last bytes may be in APR's buffer still. */
    if (apr_file_buffer_size_get(file) > 0 && apr_file_flush(file)) {
        return false;
    }
    apr_os_file_get(&fd, file);
    if (b->length > sizeof gathered && !aka_work_is_disowned()) {
        send_file(exchange, b->data, fd, &frame);
    }
    else {
        gather_file(exchange, fd, (off_t)b->start, (int64_t)b->length);
    }
    return true;
}

/* Each head begins a bucket, and an interim one may come before the last. */
static void look_for_tunnel(struct aka_exchange *exchange, struct aka_str bytes)
{
    const char *status = exchange->out.tunnel_status;

    if (!status || bytes.length == 0) {
        return;
    }
    if (!aka_str_strip(&bytes, "http/1.1 ")
        && !aka_str_strip(&bytes, "http/1.0 ")) {
        exchange->out.tunnel_status = NULL;
        return;
    }
    exchange->out.is_tunnel = aka_str_starts(bytes, status);
    if (exchange->out.is_tunnel || !aka_str_starts(bytes, "1")) {
        exchange->out.tunnel_status = NULL;
    }
}

static void take_data(struct aka_exchange *exchange, apr_bucket *b)
{
    struct aka_str bytes = {NULL, 0};
    apr_status_t rv =
        apr_bucket_read(b, &bytes.text, &bytes.length, APR_NONBLOCK_READ);

    if (APR_STATUS_IS_EAGAIN(rv)) {
        flush(exchange, false);
        rv = apr_bucket_read(b, &bytes.text, &bytes.length, APR_BLOCK_READ);
    }
    fail(exchange, rv);
    look_for_tunnel(exchange, bytes);
    gather(exchange, bytes);
}

static void end_response(struct aka_exchange *exchange)
{
    flush(exchange, false);
    if ((exchange->out.has_waited || aka_gateways.has_single_use_children)
        && exchange->out.is_relayed && !exchange->out.failure) {
        wait_for(exchange, AKA_WAIT_FOR_LOG);
    }
    exchange->is_over = true;
    exchange->r = NULL;
}

/* A tunnel's module may use the socket past the filters. So the output is left
 * to httpd's core from here on, or with no socket, none is kept back. */
static void pass_tunnel_on(struct aka_exchange *exchange)
{
    flush(exchange, false);
    if (exchange->socket < 0) {
        return;
    }
    if (exchange->out.is_relayed && !exchange->out.failure) {
        wait_for(exchange, AKA_WAIT_FOR_ALL);
    }
    /* A request's own list may lead here, so the filter has to stay in it. */
    exchange->out.filter->ctx = NULL;
    exchange->out.filter = NULL;
}

static void look_for_duplex(struct aka_exchange *exchange)
{
    const request_rec *r = exchange->may_be_duplex ? exchange->r : NULL;

    while (r && r->next) {
        r = r->next;
    }
    if (r && r->sent_bodyct && !r->eos_sent) {
        exchange->may_be_duplex = false;
        aka_exchange_send(exchange,
                          &(struct aka_frame){.type = AKA_FRAME_DUPLEX}, NULL,
                          0, -1);
    }
}

static apr_status_t output_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct aka_exchange *exchange = f->ctx;
    apr_os_sock_t fd = -1;

    if (!exchange) {
        return ap_pass_brigade(f->next, bb);
    }
    if (f->c->aborted) {
        apr_brigade_cleanup(bb);
        return APR_ECONNABORTED;
    }
    /* mod_security2 drops a client by closing the socket. */
    if (apr_os_sock_get(&fd, exchange->apr_socket) != APR_SUCCESS || fd < 0) {
        fail(exchange, APR_EBADF);
    }
    take_from_forks(exchange);
    while (!APR_BRIGADE_EMPTY(bb)) {
        apr_bucket *b = APR_BRIGADE_FIRST(bb);

        if (AP_BUCKET_IS_EOR(b)) {
            end_response(exchange);
        }
        else if (APR_BUCKET_IS_FLUSH(b) || AP_BUCKET_IS_EOC(b)) {
            flush(exchange, false);
        }
        else if (!exchange->out.failure && b->length != 0
                 && !(APR_BUCKET_IS_FILE(b) && take_file(exchange, b))) {
            take_data(exchange, b);
        }
        /* The request is logged as its last bucket goes. */
        f->c->aborted |= exchange->out.failure != APR_SUCCESS;
        apr_bucket_delete(b);
    }
    look_for_duplex(exchange);
    if (exchange->out.is_tunnel) {
        pass_tunnel_on(exchange);
    }
    else if (exchange->out.gathered >= WRITE_MIN) {
        flush(exchange, false);
    }
    f->c->aborted |= exchange->out.failure != APR_SUCCESS;
    aka_child_input_remind(exchange);
    return exchange->out.failure;
}

void aka_child_output_start(struct aka_exchange *exchange)
{
    exchange->out.credit_bytes = exchange->start.credit_bytes;
    exchange->out.filter =
        ap_add_output_filter_handle(filter_handle, exchange, NULL, exchange->c);
}

void aka_child_output_register(void)
{
    filter_handle =
        ap_register_output_filter("AKA_OUTPUT", output_filter, NULL,
                                  (ap_filter_type)(AP_FTYPE_NETWORK - 1));
}
