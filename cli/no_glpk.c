/* igraph's layered layout refers to GLPK, for choosing layers. fuseplan always gives it the layers,
 * so a tool that links igraph's archive needs these names and never calls them. */
#include <stdlib.h>

#define NEVER_CALLED(name)                                                                         \
    __attribute__((weak)) void glp_##name(void);                                                   \
    void glp_##name(void)                                                                          \
    {                                                                                              \
        abort();                                                                                   \
    }

NEVER_CALLED(add_cols)
NEVER_CALLED(add_rows)
NEVER_CALLED(at_error)
NEVER_CALLED(create_prob)
NEVER_CALLED(delete_prob)
NEVER_CALLED(error_)
NEVER_CALLED(error_hook)
NEVER_CALLED(free_env)
NEVER_CALLED(get_col_prim)
NEVER_CALLED(get_obj_coef)
NEVER_CALLED(init_iocp)
NEVER_CALLED(init_smcp)
NEVER_CALLED(intopt)
NEVER_CALLED(ios_terminate)
NEVER_CALLED(mip_col_val)
NEVER_CALLED(set_col_bnds)
NEVER_CALLED(set_col_kind)
NEVER_CALLED(set_mat_row)
NEVER_CALLED(set_obj_coef)
NEVER_CALLED(set_obj_dir)
NEVER_CALLED(set_row_bnds)
NEVER_CALLED(simplex)
NEVER_CALLED(term_hook)
NEVER_CALLED(term_out)
