/* The tokens of the text IR, and errors that say where they are. Each function first skips blanks
 * and comments, and inside brackets line ends too. */
#ifndef FP_FORMATS_TEXT_SCANNER_H
#define FP_FORMATS_TEXT_SCANNER_H

#include "ir/model.h"

enum { FP_END_OF_TEXT = -1, FP_RECENT_OPS = 256 };

typedef struct {
    const char *start, *at, *end;
    int open_brackets;
    fp_model *model;
    fp_arena *scratch;
    fp_error *error;
    fp_op *recent_ops;    /* by the hash of their names, to spare a search of the op table */
    bool saw_other_float; /* some float dtype other than f32 */
} fp_scanner;

/* For "%.*s". */
#define FP_WORD(blob) (int)((blob).size < 200 ? (blob).size : 200), (const char *)(blob).bytes

/* Skips a byte-order mark. */
fp_scanner fp_scanner_over(fp_blob bytes);

/* The next byte, with '\n' for any line end; or FP_END_OF_TEXT. */
int fp_scan_peek(fp_scanner *s);
/* Where the next token starts. */
const char *fp_scan_position(fp_scanner *s);
bool fp_scan_accept(fp_scanner *s, char token);
fp_status fp_scan_expect(fp_scanner *s, char token);
/* Skips line ends and semicolons. */
void fp_scan_to_statement(fp_scanner *s);

/* For loops over a list whose opening bracket has been read: whether another item follows. A last
 * comma is allowed. After the loop, fp_scan_expect(s, close). */
bool fp_scan_next_item(fp_scanner *s, char close, size_t items_read);

/* An unquoted name; empty when there is none. */
fp_blob fp_scan_word(fp_scanner *s);
/* Takes the word only if it is `keyword`, in any letter case. */
bool fp_scan_keyword(fp_scanner *s, const char *keyword);
/* Quoted or not; no NUL follows it. `what` completes "expected ...". */
fp_status fp_scan_name(fp_scanner *s, const char *what, fp_blob *name);
/* A name as a string that lives as long as the model. */
fp_status fp_scan_string(fp_scanner *s, const char *what, const char **string);
/* Such as `true` and `inf`. */
bool fp_is_literal_word(const char *name);
/* Whether `name` must be quoted to be read as a name. */
bool fp_needs_quotes(const char *name);

bool fp_scan_at_number(fp_scanner *s);
fp_status fp_scan_int(fp_scanner *s, int64_t *value);
fp_status fp_scan_real(fp_scanner *s, double *value);
fp_status fp_scan_size(fp_scanner *s, fp_expr *size);
fp_status fp_scan_dtype(fp_scanner *s, fp_dtype *dtype);
fp_status fp_scan_op(fp_scanner *s, fp_op *op);

/* Puts the model's name and the line and column of `at` before the message of a failure. */
void fp_scan_locate(const fp_scanner *s, const char *at);
void fp_scan_complain(fp_scanner *s, const char *what);

#define fp_scan_fail(s, at, status, ...)                                                           \
    (fp_error_set((s)->error, status, __VA_ARGS__), fp_scan_locate(s, at), (status))
/* Fails with "expected <what>, found <the next token>". */
#define fp_scan_expected(s, what) (fp_scan_complain(s, what), FP_ERR_FORMAT)

#endif
