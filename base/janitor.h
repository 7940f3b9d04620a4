/* A process that waits for this one to die, of any signal, and then cleans up after it. */
#ifndef FP_BASE_JANITOR_H
#define FP_BASE_JANITOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Zero when there is none, as on a system without /bin/sh. */
typedef struct {
    pid_t group; /* it leads this process group, and kills whatever has joined */
    int lifeline;
} fp_janitor;

/* For a name that no other file has, and that a janitor can be told before the file exists. False,
 * with errno set, if the system has no randomness to give. */
bool fp_unique_number(uint64_t *number);

/* It will remove `path`, a file or a folder. */
fp_janitor fp_janitor_start(const char *path);
/* Kills it and its group. The path stays. */
void fp_janitor_dismiss(fp_janitor *janitor);

#endif
