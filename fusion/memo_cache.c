/* Keeps the memo in a directory. Readers take no lock, since a new file replaces the old by a
 * rename. Writers take turns under one, so that each merges what the last one wrote. */
#include "fusion/memo.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "fusion/memo_file.h"

/* A stopped process may hold the lock for ever, and a plan must not wait on a cache. */
enum { LOCK_ATTEMPTS = 1000, LOCK_PAUSE_NS = 2 * 1000 * 1000 };

typedef struct {
    fp_arena arena;
    const char *directory, *version;
    const char *path, *draft_path, *lock_path;
    const char *fault; /* why the last step failed; NULL if it did not */
} cache;

static fp_status name_files(cache *c)
{
    c->path = fp_arena_format(&c->arena, "%s/prices", c->directory);
    c->draft_path = fp_arena_format(&c->arena, "%s/prices.new", c->directory);
    c->lock_path = fp_arena_format(&c->arena, "%s/prices.lock", c->directory);
    return fp_arena_status(&c->arena);
}

/* O_NONBLOCK keeps a pipe that bears the name from hanging the call. */
static int open_file(const char *path, int flags)
{
    return open(path, flags | O_CLOEXEC | O_NONBLOCK, 0666);
}

static fp_status read_all(cache *c, int fd, fp_blob *file)
{
    struct stat about;

    if (fstat(fd, &about) != 0 || !S_ISREG(about.st_mode))
        c->fault = "'prices' in it is not a file";
    else if ((uint64_t)about.st_size > fp_memo_file_size(FP_MEMO_FILE_MAX_ENTRIES))
        c->fault = "it is damaged";
    if (c->fault)
        return FP_OK;

    char *bytes = FP_NEW(&c->arena, char, about.st_size);

    FP_TRY_ALLOC(bytes);
    *file = (fp_blob){bytes, 0};
    for (ssize_t count = 1; count != 0 && !c->fault;) {
        count = read(fd, bytes + file->size, about.st_size - file->size);
        if (count > 0)
            file->size += count;
        else if (count < 0 && errno != EINTR)
            c->fault = strerror(errno);
    }
    return FP_OK;
}

/* Adds the file's prices to the memo, until that has `most`. */
static fp_status read_prices(cache *c, fp_memo *memo, uint32_t most)
{
    int fd = open_file(c->path, O_RDONLY);
    fp_blob file = {0};

    if (fd < 0) {
        c->fault = errno == ENOENT ? NULL : strerror(errno);
        return FP_OK;
    }

    fp_status status = read_all(c, fd, &file);

    close(fd);
    if (status != FP_OK || c->fault)
        return status;
    return fp_memo_decode(memo, most, c->version, file, &c->fault);
}

static fp_status make_directories(cache *c)
{
    char *path = fp_arena_string(&c->arena, c->path, strlen(c->path));

    FP_TRY_ALLOC(path);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (!c->fault && access(path, F_OK) != 0 && mkdir(path, 0777) != 0 && errno != EEXIST)
            c->fault = strerror(errno);
        *slash = '/';
    }
    return FP_OK;
}

static void wait_for_lock(cache *c, int fd)
{
    for (int attempt = 1; !c->fault && flock(fd, LOCK_EX | LOCK_NB) != 0; attempt++) {
        if (errno != EWOULDBLOCK && errno != EINTR)
            c->fault = strerror(errno);
        else if (attempt == LOCK_ATTEMPTS)
            c->fault = "another process keeps it locked";
        else
            nanosleep(&(struct timespec){.tv_nsec = LOCK_PAUSE_NS}, NULL);
    }
}

/* No fsync: after a crash the checksum rejects a file that did not reach the disk. */
static void replace_file(cache *c, const uint8_t *bytes, size_t size)
{
    unlink(c->draft_path);

    int fd = open_file(c->draft_path, O_WRONLY | O_CREAT | O_EXCL);

    if (fd < 0) {
        c->fault = strerror(errno);
        return;
    }
    for (size_t done = 0; done < size && !c->fault;) {
        ssize_t count = write(fd, bytes + done, size - done);

        if (count >= 0)
            done += count;
        else if (errno != EINTR)
            c->fault = strerror(errno);
    }
    if (close(fd) != 0 || (!c->fault && rename(c->draft_path, c->path) != 0))
        c->fault = strerror(errno);
    if (c->fault)
        unlink(c->draft_path);
}

static fp_status merge_and_write(cache *c, const fp_memo *memo)
{
    uint32_t most = memo->limit / 2;
    fp_memo stored = fp_memo_make(&c->arena, FP_MEMO_FILE_MAX_ENTRIES);
    fp_memo merged = fp_memo_make(&c->arena, most < stored.limit ? most : stored.limit);
    bool has_news = false;

    FP_TRY(read_prices(c, &stored, stored.limit));
    c->fault = NULL; /* A bad file is simply replaced. */
    for (uint32_t id = 0; id < memo->entries.count && merged.entries.count < merged.limit; id++) {
        const fp_memo_entry *entry = &memo->entries.items[id];

        if (entry->used) {
            has_news |= !fp_memo_peek(&stored, entry->key);
            FP_TRY(fp_memo_add(&merged, entry));
        }
    }
    if (!has_news)
        return FP_OK;
    for (uint32_t id = 0; id < stored.entries.count; id++)
        if (!fp_memo_peek(&merged, stored.entries.items[id].key))
            FP_TRY(fp_memo_add(&merged, &stored.entries.items[id]));

    size_t size = fp_memo_file_size(merged.entries.count);
    uint8_t *bytes = FP_NEW(&c->arena, uint8_t, size);

    FP_TRY_ALLOC(bytes);
    fp_memo_encode(&merged, c->version, bytes);
    replace_file(c, bytes, size);
    return FP_OK;
}

static fp_status write_prices(cache *c, const fp_memo *memo)
{
    FP_TRY(make_directories(c));
    if (c->fault)
        return FP_OK;

    int lock = open_file(c->lock_path, O_RDWR | O_CREAT);

    if (lock < 0) {
        c->fault = strerror(errno);
        return FP_OK;
    }
    wait_for_lock(c, lock);

    fp_status status = c->fault ? FP_OK : merge_and_write(c, memo);

    close(lock);
    return status;
}

static cache open_cache(const fp_memo *memo, const char *directory, const char *version)
{
    return (cache){
        .arena = fp_arena_make(&memo->arena->allocator),
        .directory = directory,
        .version = version,
        .fault = *directory ? NULL : "the directory's name is empty",
    };
}

static fp_status close_cache(cache *c, fp_status status, const fp_memo *memo, const char *outcome,
                             const char **warning)
{
    fp_arena_free(&c->arena);
    *warning = NULL;
    if (status != FP_OK || !c->fault)
        return status;
    *warning =
        fp_arena_format(memo->arena, "the cache in '%s' was %s: %s; the plan is not affected",
                        c->directory, outcome, c->fault);
    return *warning ? FP_OK : FP_ERR_NOMEM;
}

fp_status fp_memo_load(fp_memo *memo, const char *directory, const char *version,
                       const char **warning)
{
    cache c = open_cache(memo, directory, version);
    fp_status status = name_files(&c);

    if (status == FP_OK && !c.fault)
        status = read_prices(&c, memo, memo->limit / 2);
    memo->loaded = memo->entries.count;
    return close_cache(&c, status, memo, "ignored", warning);
}

fp_status fp_memo_save(const fp_memo *memo, const char *directory, const char *version,
                       const char **warning)
{
    *warning = NULL;
    if (memo->entries.count == memo->loaded)
        return FP_OK;

    cache c = open_cache(memo, directory, version);
    fp_status status = name_files(&c);

    if (status == FP_OK && !c.fault)
        status = write_prices(&c, memo);
    return close_cache(&c, status, memo, "not updated", warning);
}
