/* Hides the differences between MPI ABIs, so that one timing loop drives every contender.
   MPI's default error handler aborts, so there are no results to check. */
#include <mpi.h>
#include <stddef.h>

/* In the order of `Collective`. */
enum { BARRIER, BCAST, REDUCE, ALLREDUCE, PINGPONG, EXCHANGE, GATHERV, SCATTERV, ALLGATHERV,
       REDUCE_SCATTER, ALLTOALL, ALLTOALLV, IALLREDUCE };

static int rank, size;

void shim_init(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}

void shim_finalize(void) { MPI_Finalize(); }

static void pingpong(float *input, float *output, int len) {
    int partner = rank ^ 1;
    if (partner >= size) return;
    if (partner > rank) MPI_Send(input, len, MPI_FLOAT, partner, 0, MPI_COMM_WORLD);
    MPI_Recv(output, len, MPI_FLOAT, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (partner < rank) MPI_Send(input, len, MPI_FLOAT, partner, 0, MPI_COMM_WORLD);
}

/* `counts` is a `Counts`. */
void shim_call(int kind, float *input, float *output, int len, int root, const int *counts) {
    MPI_Comm all = MPI_COMM_WORLD;
    MPI_Datatype type = MPI_FLOAT;
    MPI_Request request;
    switch (kind) {
    case BARRIER: MPI_Barrier(all); break;
    case BCAST: MPI_Bcast(input, len, type, root, all); break;
    case REDUCE: MPI_Reduce(input, output, len, type, MPI_SUM, root, all); break;
    case ALLREDUCE: MPI_Allreduce(input, output, len, type, MPI_SUM, all); break;
    case PINGPONG: pingpong(input, output, len); break;
    case EXCHANGE:
        MPI_Sendrecv(input, len, type, (rank + 1) % size, 0, output, len, type, (rank + size - 1) % size, 0,
                     all, MPI_STATUS_IGNORE);
        break;
    case GATHERV: MPI_Gatherv(input, counts[rank], type, output, counts, counts + size, type, root, all); break;
    case SCATTERV: MPI_Scatterv(input, counts, counts + size, type, output, counts[rank], type, root, all); break;
    case ALLGATHERV: MPI_Allgatherv(input, counts[rank], type, output, counts, counts + size, type, all); break;
    case REDUCE_SCATTER: MPI_Reduce_scatter(input, output, counts, type, MPI_SUM, all); break;
    case ALLTOALL: MPI_Alltoall(input, len, type, output, len, type, all); break;
    case ALLTOALLV:
        MPI_Alltoallv(input, counts, counts + size, type, output, counts + 2 * size, counts + 3 * size, type, all);
        break;
    case IALLREDUCE:
        MPI_Iallreduce(MPI_IN_PLACE, input, len, type, MPI_SUM, all, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    }
}

/* A rank below zero is nobody. */
void shim_exchange(const double *input, int sent, int to, double *output, int received, int from) {
    MPI_Sendrecv(input, sent, MPI_DOUBLE, to < 0 ? MPI_PROC_NULL : to, 0, output, received, MPI_DOUBLE,
                 from < 0 ? MPI_PROC_NULL : from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

double shim_max(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}
