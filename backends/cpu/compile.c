/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for nftw */
#define _GNU_SOURCE

#include "backends/cpu/compile.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/cache.h"
#include "base/file.h"
#include "base/janitor.h"

enum { CACHED_LIBRARIES = 512 };

typedef FP_VEC(char *) words;

static fp_status add_word(fp_arena *arena, words *command, const char *word, size_t length)
{
    char *copy = fp_arena_string(arena, word, length);

    FP_TRY_ALLOC(copy);
    return FP_PUSH(arena, command, copy);
}

/* No shell ever sees a command, so blanks are all that parts its words. */
static fp_status add_words(fp_arena *arena, words *command, const char *text)
{
    for (size_t length; (length = strcspn(text += strspn(text, " \t"), " \t")); text += length)
        FP_TRY(add_word(arena, command, text, length));
    return FP_OK;
}

static bool is_program(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && S_ISREG(status->st_mode) && access(path, X_OK) == 0;
}

/* Replaces a bare name by its path. */
static bool find_program(fp_arena *arena, char **name, struct stat *status)
{
    const char *folders = getenv("PATH");

    if (strchr(*name, '/'))
        return is_program(*name, status);
    for (const char *at = folders ? folders : "/usr/bin:/bin"; *at; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        char *path = fp_arena_format(arena, "%.*s/%s", length, at, *name);

        if (length > 0 && path && is_program(path, status)) {
            *name = path;
            return true;
        }
        at += length;
    }
    return false;
}

static fp_status find_compiler(fp_arena *arena, words *command, struct stat *status,
                               fp_error *error)
{
    static const char *const usual[] = {"cc", "gcc", "clang"};
    const char *given = getenv("CC");

    if (given && strchr(given, '/') && is_program(given, status))
        return add_word(arena, command, given, strlen(given));
    FP_TRY(add_words(arena, command, given ? given : ""));
    if (command->count > 0 && find_program(arena, command->items, status))
        return FP_OK;
    FP_TRY(fp_arena_status(arena));
    if (command->count > 0)
        return fp_fail(error, FP_ERR_COMPILER,
                       "cannot find the C compiler '%s', which CC names; install it, or unset CC",
                       command->items[0]);
    for (size_t i = 0; i < FP_COUNT_OF(usual); i++) {
        command->count = 0;
        FP_TRY(add_word(arena, command, usual[i], strlen(usual[i])));
        if (find_program(arena, command->items, status))
            return FP_OK;
    }
    FP_TRY(fp_arena_status(arena));
    return fp_fail(error, FP_ERR_COMPILER,
                   "generated kernels need a C compiler, and none is on the PATH; install gcc or "
                   "clang, or name one in CC");
}

/* A private folder, and the files in it. A compiler needs them to have names, and makes more. */
typedef struct {
    char *folder, *source, *library, *log;
    fp_janitor janitor;
} workshop;

static fp_status open_workshop(fp_arena *arena, workshop *shop, fp_error *error)
{
    const char *given = getenv("TMPDIR"), *parent = given && *given == '/' ? given : "/tmp";
    uint64_t number = 0;
    bool is_unique = fp_unique_number(&number);
    char *folder = fp_arena_format(arena, "%s/fuseplan-%016" PRIx64, parent, number);

    FP_TRY_ALLOC(folder);
    if (is_unique)
        shop->janitor = fp_janitor_start(folder);
    if (!is_unique || mkdir(folder, 0700) != 0)
        return fp_fail(error, FP_ERR_IO,
                       "cannot make the folder %s to compile in: %s; check TMPDIR", folder,
                       strerror(errno));
    *shop = (workshop){folder, fp_arena_format(arena, "%s/kernels.c", folder),
                       fp_arena_format(arena, "%s/kernels.so", folder),
                       fp_arena_format(arena, "%s/log", folder), shop->janitor};
    return fp_arena_status(arena);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

static void close_workshop(workshop *shop)
{
    enum { TRIES = 3, OPEN_FOLDERS = 4 };

    /* A compiler that was stopped may make one more file as it dies. */
    for (int tried = 0; shop->folder && tried < TRIES; tried++)
        if (nftw(shop->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0)
            break;
    fp_janitor_dismiss(&shop->janitor);
}

static fp_status write_source(const char *path, const char *source, fp_error *error)
{
    FILE *file = fopen(path, "we");
    bool written = file && fputs(source, file) >= 0;

    if ((file && fclose(file) != 0) || !written)
        return fp_fail(error, FP_ERR_IO, "cannot write %s: %s", path, strerror(errno));
    return FP_OK;
}

/* The log's first line that speaks of an error, or else its last. */
static fp_status report_failure(const char *compiler, const char *log, fp_error *error)
{
    FILE *file = fopen(log, "re");
    char line[300] = "it gave no reason";

    while (file && fgets(line, sizeof line, file) && !strstr(line, "error"))
        continue;
    if (file)
        fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return fp_fail(error, FP_ERR_COMPILER, "%s could not compile the kernels: %s", compiler, line);
}

/* Clang has flags that change results and that runtime/compiler.h can neither see nor undo. But it
 * applies these edits to its arguments, after any that a wrapper has added: # is for silence, X
 * drops an option with its value, s substitutes and + appends. */
static const char clang_edits[] =
    "CCC_OVERRIDE_OPTIONS=# X-Xclang X-mllvm s/^-cl-.*/-fwrapv/ +-fno-fast-math +-ffp-contract=off "
    "+-fdenormal-fp-math=ieee +-fveclib=none +-fno-math-errno +-fwrapv";

static fp_status set_variable(fp_arena *arena, words *environment, const char *setting)
{
    size_t length = strcspn(setting, "=") + 1;
    uint32_t kept = 0;

    for (uint32_t i = 0; i < environment->count; i++)
        if (strncmp(environment->items[i], setting, length) != 0)
            environment->items[kept++] = environment->items[i];
    environment->count = kept;
    return add_word(arena, environment, setting, strlen(setting));
}

static fp_status make_environment(fp_arena *arena, const workshop *shop, words *environment)
{
    const char *temporary = fp_arena_format(arena, "TMPDIR=%s", shop->folder);

    FP_TRY_ALLOC(temporary);
    for (char **setting = environ; setting && *setting; setting++)
        FP_TRY(FP_PUSH(arena, environment, *setting));
    FP_TRY(set_variable(arena, environment, temporary));
    FP_TRY(set_variable(arena, environment, clang_edits));
    return FP_PUSH(arena, environment, NULL);
}

/* Returns 0 or an errno. */
static int spawn(const workshop *shop, char *const *command, char *const *environment, pid_t *child)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    int cause = ENOMEM;

    if (posix_spawn_file_actions_init(&files) != 0)
        return cause;
    if (posix_spawnattr_init(&attributes) == 0) {
        if (posix_spawnattr_setflags(&attributes,
                                     shop->janitor.group ? POSIX_SPAWN_SETPGROUP : 0) == 0 &&
            posix_spawnattr_setpgroup(&attributes, shop->janitor.group) == 0 &&
            posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
            posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, shop->log, O_WRONLY | O_CREAT,
                                             0600) == 0 &&
            posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO) == 0)
            cause = posix_spawn(child, command[0], &files, &attributes, command, environment);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return cause;
}

static fp_status check_stop(fp_stop stop, fp_error *error)
{
    if (stop.is_wanted && stop.is_wanted(stop.context))
        return fp_fail(error, FP_ERR_COMPILER, "compiling the kernels was stopped");
    return FP_OK;
}

static fp_status run(const workshop *shop, char *const *command, char *const *environment,
                     fp_stop stop, fp_error *error)
{
    enum { PAUSE_MS = 5 };
    fp_status status = FP_OK;
    pid_t child, ended;
    int cause = spawn(shop, command, environment, &child), outcome = 0;

    if (cause != 0)
        return fp_fail(error, FP_ERR_COMPILER, "cannot run %s: %s", command[0], strerror(cause));
    /* A caller that ignores SIGCHLD leaves no outcome, and then the output has to tell. */
    do {
        ended = waitpid(child, &outcome, stop.is_wanted && status == FP_OK ? WNOHANG : 0);
        if (ended == 0 && (status = check_stop(stop, error)) != FP_OK)
            kill(shop->janitor.group ? -shop->janitor.group : child, SIGKILL);
        else if (ended == 0)
            poll(NULL, 0, PAUSE_MS);
    } while (ended == 0 || (ended < 0 && errno == EINTR));
    return status != FP_OK || outcome == 0 ? status : report_failure(command[0], shop->log, error);
}

static fp_status compile_in(fp_arena *arena, const workshop *shop, words command,
                            const char *source, fp_stop stop, fp_blob *library, fp_error *error)
{
    char *rest[] = {"-o", shop->library, shop->source, "-lm", "-ldl", NULL};
    words environment = {0};

    for (size_t i = 0; i < FP_COUNT_OF(rest); i++)
        FP_TRY(FP_PUSH(arena, &command, rest[i]));
    FP_TRY(make_environment(arena, shop, &environment));
    FP_TRY(write_source(shop->source, source, error));
    FP_TRY(run(shop, command.items, environment.items, stop, error));

    fp_status status = fp_file_read(arena, shop->library, library, NULL);

    return status == FP_ERR_IO ? report_failure(command.items[0], shop->log, error) : status;
}

fp_status fp_compile(fp_arena *arena, const char *source, fp_stop stop, fp_blob *library,
                     fp_error *error)
{
    fp_text recipe = {arena};
    words command = {0};
    struct stat compiler = {0};
    workshop shop = {0};

    FP_TRY(check_stop(stop, error));
    FP_TRY(find_compiler(arena, &command, &compiler, error));
    FP_TRY(add_words(arena, &command, FP_KERNEL_FLAGS));
    for (uint32_t i = 0; i < command.count; i++)
        fp_text_format(&recipe, "%s\n", command.items[i]);
    fp_text_format(&recipe, "%lld %lld\n%s", (long long)compiler.st_size,
                   (long long)compiler.st_mtime, source);
    FP_TRY(fp_text_status(&recipe));

    const char *entry = fp_cache_entry(arena, (fp_blob){recipe.bytes, recipe.length}, ".kernels");

    if (entry && fp_cache_load(arena, entry, library))
        return FP_OK;

    fp_status status = open_workshop(arena, &shop, error);

    if (status == FP_OK)
        status = compile_in(arena, &shop, command, source, stop, library, error);
    close_workshop(&shop);
    if (status == FP_OK && entry)
        fp_cache_store(entry, *library, CACHED_LIBRARIES);
    return status;
}
