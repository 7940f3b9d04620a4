#include "cli.h"

#ifdef __GLIBC__
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HEAP_SIZE = 32 << 20, HUGE_PAGE_SIZE = 2 << 20 };

/* Growing the heap a page at a time would be a third of the time that a mid-sized model takes. */
void prepare_heap(void)
{
    char *start = sbrk(0);

    mallopt(M_TOP_PAD, HEAP_SIZE);

    void *volatile first = malloc(1);
    char *end = sbrk(0);

    start += -(uintptr_t)start % HUGE_PAGE_SIZE;
    if (start < end)
        madvise(start, (size_t)(end - start), MADV_HUGEPAGE);
    free(first);
}
#else
void prepare_heap(void)
{
}
#endif
