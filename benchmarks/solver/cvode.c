/* CVODE with KLU, one cell after another. cvode.py puts the network's functions before this. */
#include <cvode/cvode.h>
#include <nvector/nvector_serial.h>
#include <string.h>
#include <sunlinsol/sunlinsol_klu.h>
#include <sunmatrix/sunmatrix_sparse.h>

static void *memory;
static N_Vector unknowns;
static SUNLinearSolver klu;
static double prepared[PREPARED + 1], saved_jacobian[NONZEROS];

static int right_hand_side(sunrealtype t, N_Vector y, N_Vector slope, void *data) {
    double *out = NV_DATA_S(slope), sum = 0;
    rates(NV_DATA_S(y), prepared, out);
    for (int i = 0; i < UNKNOWNS; i++) sum += out[i];
    return !isfinite(sum); /* A positive value asks for a shorter step. */
}

/* This forms I - gamma J in place, which is cheaper than CVODE's general sparse operations. */
static int newton_matrix(sunrealtype t, N_Vector y, N_Vector slope, SUNMatrix matrix,
    sunbooleantype may_reuse, sunbooleantype *is_new, sunrealtype gamma, void *data,
    N_Vector a, N_Vector b, N_Vector c) {
    double *entries = SM_DATA_S(matrix);
    if ((*is_new = !may_reuse)) jacobian(NV_DATA_S(y), prepared, saved_jacobian);
    for (int k = 0; k < NONZEROS; k++) entries[k] = -gamma * saved_jacobian[k];
    for (int i = 0; i < UNKNOWNS; i++) entries[DIAGONAL[i]] += 1;
    memcpy(SM_INDEXPTRS_S(matrix), COLUMN_STARTS, sizeof COLUMN_STARTS);
    memcpy(SM_INDEXVALS_S(matrix), ROWS, sizeof ROWS);
    return 0;
}

/* This keeps the pivots until one is zero. SUNDIALS would estimate the condition each time. */
static int refactor(SUNLinearSolver solver, SUNMatrix matrix) {
    sun_klu_numeric *factors = SUNLinSol_KLUGetNumeric(solver);
    if (factors && sun_klu_refactor(SM_INDEXPTRS_S(matrix), SM_INDEXVALS_S(matrix),
            SM_DATA_S(matrix), SUNLinSol_KLUGetSymbolic(solver), factors,
            SUNLinSol_KLUGetCommon(solver)))
        return 0;
    SUNLinSolInitialize_KLU(solver);
    return SUNLinSolSetup_KLU(solver, matrix) ? SUNLS_PACKAGE_FAIL_REC : 0;
}

int create(void) {
    SUNContext context;
    if (SUNContext_Create(SUN_COMM_NULL, &context)) return 1;
    SUNContext_ClearErrHandlers(context); /* Failures are counted, not printed. */
    unknowns = N_VNew_Serial(UNKNOWNS, context);
    N_VEnableFusedOps_Serial(unknowns, SUNTRUE);
    N_VConst(1, unknowns);
    SUNMatrix matrix = SUNSparseMatrix(UNKNOWNS, UNKNOWNS, NONZEROS, CSC_MAT, context);
    klu = SUNLinSol_KLU(unknowns, matrix, context);
    klu->ops->initialize = NULL; /* Otherwise the pattern is analysed anew for every cell. */
    klu->ops->setup = refactor;
    memory = CVodeCreate(CV_BDF, context);
    return SUNLinSol_KLUSetOrdering(klu, 0) /* AMD */
        || CVodeInit(memory, right_hand_side, 0, unknowns)
        || CVodeSetLinearSolver(memory, klu, matrix) || CVodeSetLinSysFn(memory, newton_matrix)
        || CVodeSetMaxNumSteps(memory, 20000) || CVodeSetMaxHnilWarns(memory, -1)
        || CVodeSetMaxErrTestFails(memory, 40) || CVodeSetMaxConvFails(memory, 40);
}

/* `atol` is a share of a cell's densities. `first_step` is a share of dt, or 0 to estimate it. */
void advance(long cells, double *states, const double *dt, unsigned char *failed, double rtol,
    double atol, double first_step) {
    for (long cell = 0; cell < cells; cell++) {
        double *state = states + cell * (FIRST + UNKNOWNS), *y = NV_DATA_S(unknowns), total = 0, t;
        for (int j = 1; j < FIRST + UNKNOWNS; j++) total += state[j];
        prepare(state, prepared);
        memcpy(y, state + FIRST, UNKNOWNS * sizeof *y);
        CVodeReInit(memory, 0, unknowns);
        CVodeSStolerances(memory, rtol, atol * total);
        CVodeSetInitStep(memory, first_step * dt[cell]);
        CVodeSetStopTime(memory, dt[cell]);
        failed[cell] = CVode(memory, dt[cell], unknowns, &t, CV_NORMAL) < 0;
        if (failed[cell]) SUNLinSolInitialize_KLU(klu);
        else for (int i = 0; i < UNKNOWNS; i++) state[FIRST + i] = y[i] > 0 ? y[i] : 0;
    }
}
