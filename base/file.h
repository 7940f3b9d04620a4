/* The bytes of a file, without reading more of them than the caller looks at. */
#ifndef FP_BASE_FILE_H
#define FP_BASE_FILE_H

#include "base/index.h"

typedef struct {
    fp_blob contents; /* no NUL follows */
    /* Call it once with `contents`. NULL when they live in the arena. */
    void (*release)(fp_blob contents);
} fp_file;

/* Maps a regular file, and reads anything else, such as a pipe, into `arena`. So only a mapped file
 * has a folder; standard input never does. A file that is missing, unreadable, empty or a directory
 * is FP_ERR_IO, and a stream of 2 GiB is FP_ERR_LIMIT, with a message that starts with `path`. */
fp_status fp_file_open(fp_arena *arena, const char *path, fp_file *file, fp_error *error);

/* Reads all of a file into `arena`, and fails in the same way. */
fp_status fp_file_read(fp_arena *arena, const char *path, fp_blob *contents, fp_error *error);

/* Reads an open file into `arena`. Unless it is a regular one, it must end before `limit` bytes. */
fp_status fp_read_to_end(fp_arena *arena, const char *path, int descriptor, size_t limit,
                         fp_blob *contents, fp_error *error);

/* The `release` of a mapped file. */
void fp_file_unmap(fp_blob contents);

/* Takes part of a mapped file out of this process's memory. Reading it brings it back. */
void fp_file_evict(fp_blob part);

/* Keeps little of a mapped file in memory while it is read. Zero is for bytes that are not mapped.
 */
typedef struct {
    fp_blob mapped;
    size_t resident; /* the offset around which pages may still be in memory */
} fp_window;

/* Evicts what lies between the last place and this one, in either order. A place outside the file
 * changes nothing. */
void fp_window_move(fp_window *window, const void *place);

#endif
