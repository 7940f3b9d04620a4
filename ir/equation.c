#include "ir/equation.h"

#include <string.h>

static bool is_label(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

const char *fp_read_einsum_term(const char *at, fp_einsum_term *read)
{
    *read = (fp_einsum_term){.ellipsis = FP_NO_ELLIPSIS};
    for (; *at && *at != ',' && *at != '-'; at++) {
        if (is_label(*at) && read->count < FP_MAX_RANK) {
            read->labels[read->count++] = (unsigned char)*at;
        } else if (strncmp(at, "...", 3) == 0 && read->ellipsis == FP_NO_ELLIPSIS) {
            read->ellipsis = read->count;
            at += 2;
        } else if (*at != ' ') {
            return NULL;
        }
    }
    return at;
}
