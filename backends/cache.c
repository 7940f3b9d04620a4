#include "backends/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>

#include "base/batch.h"
#include "base/file.h"

enum { HASH_DIGITS = 32 };

static char *folder_of_cache(fp_arena *arena)
{
    static const char *const places[][2] = {{"FUSEPLAN_KERNEL_CACHE", ""},
                                            {"XDG_CACHE_HOME", "/fuseplan/kernels"},
                                            {"HOME", "/.cache/fuseplan/kernels"}};

    for (size_t i = 0; i < FP_COUNT_OF(places); i++) {
        const char *place = getenv(places[i][0]);

        if (place && *place)
            return fp_arena_format(arena, "%s%s/", place, places[i][1]);
    }
    return NULL;
}

const char *fp_cache_entry(fp_arena *arena, fp_blob recipe, const char *suffix)
{
    XXH128_hash_t hash = XXH3_128bits(recipe.bytes, recipe.size);
    char *folder = folder_of_cache(arena);
    struct stat status;

    for (char *slash = folder; slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(folder, 0700);
    }
    /* Entries are code, so a folder that others can fill is not to be trusted. */
    if (!folder || stat(folder, &status) != 0 || status.st_uid != geteuid() ||
        (status.st_mode & (S_IWGRP | S_IWOTH)))
        return NULL;
    return fp_arena_format(arena, "%s%016" PRIx64 "%016" PRIx64 "%s", folder, (uint64_t)hash.high64,
                           (uint64_t)hash.low64, suffix);
}

/* An entry is the library, then its checksum. */
bool fp_cache_load(fp_arena *arena, const char *entry, fp_blob *library)
{
    uint64_t checksum;

    if (fp_file_read(arena, entry, library, NULL) != FP_OK || library->size <= sizeof checksum)
        return false;
    library->size -= sizeof checksum;
    memcpy(&checksum, (const char *)library->bytes + library->size, sizeof checksum);
    utimensat(AT_FDCWD, entry, NULL, 0);
    return checksum == XXH3_64bits(library->bytes, library->size);
}

static bool is_entry(const char *name, const char *suffix)
{
    return strspn(name, "0123456789abcdef") == HASH_DIGITS &&
           strcmp(name + HASH_DIGITS, suffix) == 0;
}

/* Removes the entry that was used longest ago, if there is no room for another. */
static void make_room(const char *entry, size_t most)
{
    const char *suffix = strrchr(entry, '.');
    char path[PATH_MAX], oldest[NAME_MAX + 1] = "";
    time_t earliest = 0;
    size_t count = 0;

    snprintf(path, sizeof path, "%.*s", (int)fp_folder_length(entry), entry);

    DIR *folder = opendir(path);

    if (!folder)
        return;
    for (const struct dirent *file; (file = readdir(folder));) {
        struct stat status;

        if (!is_entry(file->d_name, suffix) ||
            fstatat(dirfd(folder), file->d_name, &status, 0) != 0)
            continue;
        if (count++ == 0 || status.st_mtime < earliest) {
            earliest = status.st_mtime;
            snprintf(oldest, sizeof oldest, "%s", file->d_name);
        }
    }
    if (count >= most)
        unlinkat(dirfd(folder), oldest, 0);
    closedir(folder);
}

void fp_cache_store(const char *entry, fp_blob library, size_t most)
{
    uint64_t checksum = XXH3_64bits(library.bytes, library.size);
    fp_batch batch = {0};
    fp_outlet *out = fp_batch_add(&batch, entry, FP_REPLACE_NAME);

    make_room(entry, most);
    fp_outlet_write(out, library.bytes, library.size);
    fp_outlet_write(out, &checksum, sizeof checksum);
    (void)fp_batch_finish(&batch, FP_OK, NULL);
}
