/* The memo, and its cache on a real file system. */
#include "support.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fusion/memo_file.h"

#define VERSION "costs 1"

enum { LIMIT = 2000 };

typedef struct {
    fp_arena arena;
    char root[32];
    const char *directory, *file, *draft, *lock; /* none of which exists at first */
} fixture;

static int set_up(void **state)
{
    fixture *f = malloc(sizeof *f);

    assert_non_null(f);
    *f = (fixture){fp_arena_make(NULL), "/tmp/fuseplan-memo-XXXXXX"};
    assert_non_null(mkdtemp(f->root));
    f->directory = fp_arena_format(&f->arena, "%s/a/b", f->root);
    f->file = fp_arena_format(&f->arena, "%s/prices", f->directory);
    f->draft = fp_arena_format(&f->arena, "%s.new", f->file);
    f->lock = fp_arena_format(&f->arena, "%s.lock", f->file);
    *state = f;
    return 0;
}

/* Fails if the cache left anything else behind. */
static int tear_down(void **state)
{
    fixture *f = *state;

    remove(f->file);
    remove(f->lock);
    remove(f->directory);
    remove(fp_arena_format(&f->arena, "%s/a", f->root));

    int result = rmdir(f->root);

    fp_arena_free(&f->arena);
    free(f);
    return result;
}

/* Neighbours share their low halves, so the whole key must be compared. */
static fp_memo_key key_of(uint64_t n)
{
    return (fp_memo_key){n / 2 * 0x9E3779B97F4A7C15, ~n};
}

static fp_memo_record record_of(uint64_t n)
{
    return (fp_memo_record){{n, n << 40, n + 7, UINT64_MAX - n}, (fp_cost_status)(n % 3)};
}

static bool has(fp_memo *memo, uint64_t n)
{
    const fp_memo_record *found = fp_memo_find(memo, key_of(n));
    fp_memo_record expected = record_of(n);

    return found && found->status == expected.status &&
           memcmp(&found->fused, &expected.fused, sizeof expected.fused) == 0;
}

static uint32_t count_known(fp_memo *memo, uint32_t begin, uint32_t end)
{
    uint32_t count = 0;

    for (uint32_t n = begin; n < end; n++)
        count += has(memo, n);
    return count;
}

static fp_status price_range(fp_memo *memo, uint32_t begin, uint32_t end)
{
    for (uint32_t n = begin; n < end; n++) {
        fp_memo_record record = record_of(n);

        if (!has(memo, n))
            FP_TRY(fp_memo_insert(memo, key_of(n), &record));
    }
    return FP_OK;
}

static fp_memo load(fixture *f, const char **warning)
{
    fp_memo memo = fp_memo_make(&f->arena, LIMIT);

    assert_ok(fp_memo_load(&memo, f->directory, VERSION, warning));
    return memo;
}

static fp_memo load_quietly(fixture *f)
{
    const char *warning;
    fp_memo memo = load(f, &warning);

    assert_null(warning);
    return memo;
}

/* What one run of the planner does. Returns the warning of the save. */
static const char *run(fixture *f, uint32_t begin, uint32_t end)
{
    const char *warning;
    fp_memo memo = load(f, &warning);

    assert_ok(price_range(&memo, begin, end));
    assert_ok(fp_memo_save(&memo, f->directory, VERSION, &warning));
    return warning;
}

static void assert_ignored(fixture *f, const char *cause)
{
    const char *warning;

    assert_int_equal(load(f, &warning).entries.count, 0);
    assert_non_null(warning);
    assert_contains(warning, f->directory);
    assert_contains(warning, cause);
}

static void assert_warned(const char *warning, const char *cause)
{
    assert_non_null(warning);
    assert_contains(warning, "not updated");
    assert_contains(warning, cause);
}

static struct stat about(const char *path)
{
    struct stat result;

    assert_int_equal(stat(path, &result), 0);
    return result;
}

static void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");

    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void the_memo_counts_and_stops_at_its_limit(void **state)
{
    fixture *f = *state;
    fp_memo memo = fp_memo_make(&f->arena, 100), off = fp_memo_make(&f->arena, 0);

    assert_ok(price_range(&memo, 0, 150));
    assert_int_equal(count_known(&memo, 0, 100), 100);
    assert_int_equal(count_known(&memo, 100, 150), 0);
    assert_int_equal(memo.hits, 100);
    assert_int_equal(memo.misses, 200);
    assert_ok(price_range(&off, 0, 10));
    assert_int_equal(count_known(&off, 0, 10), 0);
}

static void prices_last_and_are_written_only_when_new(void **state)
{
    fixture *f = *state;
    fp_memo late = load_quietly(f);
    const char *warning;

    assert_null(run(f, 0, 0));
    assert_int_not_equal(access(f->directory, F_OK), 0);
    assert_null(run(f, 0, 50));

    ino_t written = about(f->file).st_ino;

    assert_null(run(f, 10, 40));
    assert_int_equal(about(f->file).st_ino, written);
    assert_ok(price_range(&late, 0, 50));
    assert_ok(fp_memo_save(&late, f->directory, VERSION, &warning));
    assert_int_equal(about(f->file).st_ino, written);

    fp_memo memo = load_quietly(f);

    assert_int_equal(memo.hits + memo.misses, 0);
    assert_int_equal(count_known(&memo, 0, 60), 50);
}

static void the_least_recently_used_prices_make_room(void **state)
{
    fixture *f = *state;

    assert_null(run(f, 0, 400));
    assert_null(run(f, 1000, 1400));
    assert_null(run(f, 300, 500));
    assert_null(run(f, 2000, 2400));
    assert_int_equal(about(f->file).st_size, fp_memo_file_size(LIMIT / 2));

    fp_memo memo = load_quietly(f);

    assert_int_equal(count_known(&memo, 0, 300), 0);
    assert_int_equal(count_known(&memo, 300, 2400), LIMIT / 2);
}

static void a_stale_cache_is_ignored_and_replaced(void **state)
{
    fixture *f = *state;
    fp_memo old = fp_memo_make(&f->arena, LIMIT);
    const char *warning;

    assert_ok(price_range(&old, 0, 10));
    assert_ok(fp_memo_save(&old, f->directory, "costs 0", &warning));
    assert_ignored(f, "another version");
    assert_null(run(f, 20, 25));
    assert_int_equal(load_quietly(f).entries.count, 5);
}

static void any_damage_is_noticed(void **state)
{
    fixture *f = *state;
    size_t size = fp_memo_file_size(8);
    uint8_t *bytes = FP_NEW(&f->arena, uint8_t, size + 64);
    uint64_t seed = 1;

    assert_non_null(bytes);
    assert_null(run(f, 0, 8));

    fp_memo memo = load_quietly(f);

    fp_memo_encode(&memo, VERSION, bytes);
    for (size_t at = 0; at < size; at++) {
        uint8_t flip = (uint8_t)(1 + random_below(&seed, 255));

        bytes[at] ^= flip;
        write_file(f->file, bytes, size);
        assert_ignored(f, "damaged");
        bytes[at] ^= flip;
    }
    for (size_t length = 0; length <= size + 64; length++) {
        write_file(f->file, bytes, length);
        if (length == size)
            assert_int_equal(load_quietly(f).entries.count, 8);
        else
            assert_ignored(f, "damaged");
    }
    assert_int_equal(truncate(f->file, (off_t)1 << 30), 0);
    assert_ignored(f, "damaged");
    assert_null(run(f, 0, 3));
    assert_int_equal(load_quietly(f).entries.count, 3);
}

static void things_in_the_way_only_warn(void **state)
{
    fixture *f = *state;
    const char *directory = f->directory;

    assert_null(run(f, 0, 1));
    f->directory = f->file;
    assert_ignored(f, "Not a directory");
    assert_warned(run(f, 0, 1), "Not a directory");
    f->directory = "";
    assert_ignored(f, "empty");
    assert_warned(run(f, 0, 1), "empty");
    f->directory = directory;

    assert_int_equal(remove(f->file), 0);
    assert_int_equal(mkdir(f->file, 0777), 0);
    assert_ignored(f, "not a file");
    assert_warned(run(f, 0, 1), "Is a directory");
    assert_int_equal(remove(f->file), 0);
    assert_int_equal(mkfifo(f->file, 0666), 0);
    assert_ignored(f, "not a file");

    write_file(f->draft, "left by a crash", 15);
    assert_null(run(f, 0, 1));
    assert_int_equal(load_quietly(f).entries.count, 1);
}

static void a_failed_write_leaves_the_old_file(void **state)
{
    fixture *f = *state;
    struct rlimit usual;

    assert_null(run(f, 0, 5));
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max}), 0);

    const char *warning = run(f, 0, 100);

    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_warned(warning, "too large");
    assert_int_equal(load_quietly(f).entries.count, 5);
}

static void a_held_lock_does_not_hang_a_run(void **state)
{
    fixture *f = *state;

    assert_null(run(f, 0, 5));

    int lock = open(f->lock, O_RDWR);

    assert_int_equal(flock(lock, LOCK_EX), 0);
    assert_warned(run(f, 0, 6), "locked");
    assert_int_equal(load_quietly(f).entries.count, 5);
    close(lock);
}

enum { WRITERS = 6, RUNS = 20, PRICES_PER_RUN = 8 };

/* Runs in a child, where cmocka's assertions must not. */
static bool write_alongside(fixture *f, uint32_t writer)
{
    for (uint32_t i = writer * RUNS; i < (writer + 1) * RUNS; i++) {
        fp_memo memo = fp_memo_make(&f->arena, LIMIT);
        const char *warning;

        if (fp_memo_load(&memo, f->directory, VERSION, &warning) != FP_OK || warning ||
            price_range(&memo, i * PRICES_PER_RUN, (i + 1) * PRICES_PER_RUN) != FP_OK)
            return false;
        do { /* On a busy machine the wait for the lock may run out. */
            if (fp_memo_save(&memo, f->directory, VERSION, &warning) != FP_OK)
                return false;
        } while (warning && strstr(warning, "locked"));
        if (warning)
            return false;
    }
    return true;
}

static void concurrent_processes_lose_nothing(void **state)
{
    fixture *f = *state;

    for (uint32_t writer = 0; writer < WRITERS; writer++) {
        pid_t child = fork();

        assert_true(child >= 0);
        if (child == 0)
            _exit(!write_alongside(f, writer));
    }
    for (uint32_t writer = 0; writer < WRITERS; writer++) {
        int status;

        assert_true(wait(&status) > 0);
        assert_int_equal(status, 0);
    }

    fp_memo memo = load_quietly(f);

    assert_int_equal(count_known(&memo, 0, LIMIT), WRITERS * RUNS * PRICES_PER_RUN);
}

static fp_status load_price_and_save(fp_memo *memo, const fixture *f)
{
    const char *warning;

    FP_TRY(fp_memo_load(memo, f->directory, "costs 0", &warning));
    FP_TRY(fp_memo_load(memo, f->directory, VERSION, &warning));
    FP_TRY(price_range(memo, 0, memo->loaded + 1));
    return fp_memo_save(memo, f->directory, VERSION, &warning);
}

static fp_status attempt_run(const fp_allocator *allocator, void *f)
{
    fp_arena arena = fp_arena_make(allocator);
    fp_memo memo = fp_memo_make(&arena, LIMIT);
    fp_status status = load_price_and_save(&memo, f);

    fp_arena_free(&arena);
    return status;
}

static void running_out_of_memory_is_an_error_without_a_leak(void **state)
{
    assert_null(run(*state, 0, 300));
    fail_each_allocation(attempt_run, *state);
    assert_int_equal(load_quietly(*state).entries.count, 301);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_memo_counts_and_stops_at_its_limit),
        TEST(prices_last_and_are_written_only_when_new),
        TEST(the_least_recently_used_prices_make_room),
        TEST(a_stale_cache_is_ignored_and_replaced),
        TEST(any_damage_is_noticed),
        TEST(things_in_the_way_only_warn),
        TEST(a_failed_write_leaves_the_old_file),
        TEST(a_held_lock_does_not_hang_a_run),
        TEST(concurrent_processes_lose_nothing),
        TEST(running_out_of_memory_is_an_error_without_a_leak),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
