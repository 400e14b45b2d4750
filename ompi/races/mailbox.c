#include "ompi/races/mailbox.h"

typedef struct {
    ompi_clock_t clocks[OMPI_MAILBOX_CLOCKS];
    int count;
    ompi_access_t accesses[OMPI_MAILBOX_ACCESSES];
} mailbox_t;

ompi_win_t *ompi_mailboxes_create(ompi_comm_t *comm)
{
    mailbox_t *own;
    ompi_win_t *mailboxes;
    if (ompi_win_allocate(sizeof *own, 1, NULL, comm, &own, &mailboxes) != MPI_SUCCESS)
        return NULL;

    memset(own, 0, offsetof(mailbox_t, accesses));
    ompi_barrier(mailboxes->comm, NULL);
    return mailboxes;
}

void ompi_mailboxes_free(ompi_win_t *mailboxes)
{
    ompi_win_free(&mailboxes);
}

/* It fails if the member has died. The program's own call then reports that. */
static bool lock(ompi_win_t *mailboxes, int rank)
{
    return ompi_win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, mailboxes) == MPI_SUCCESS;
}

static bool get(ompi_win_t *mailboxes, int rank, size_t offset, void *to, size_t length)
{
    ompi_datatype_t *byte = ompi_predefined_type(MPI_BYTE);
    int rc = ompi_get(to, (int64_t)length, byte, rank, (MPI_Aint)offset, (int64_t)length, byte, mailboxes);
    return rc == MPI_SUCCESS && ompi_win_flush_local(rank, mailboxes) == MPI_SUCCESS;
}

/* The data must stay until the unlock. */
static void put(ompi_win_t *mailboxes, int rank, size_t offset, const void *from, size_t length)
{
    ompi_datatype_t *byte = ompi_predefined_type(MPI_BYTE);
    ompi_put(from, (int64_t)length, byte, rank, (MPI_Aint)offset, (int64_t)length, byte, mailboxes);
}

void ompi_mailbox_exchange(ompi_win_t *mailboxes, int rank, unsigned given, unsigned taken)
{
    ompi_clock_t own;
    ompi_clock_read(&own);
    if (!lock(mailboxes, rank))
        return;

    ompi_clock_t clocks[OMPI_MAILBOX_CLOCKS];
    if (get(mailboxes, rank, offsetof(mailbox_t, clocks), clocks, sizeof clocks)) {
        for (int i = 0; i < OMPI_MAILBOX_CLOCKS; i++) {
            if (taken & (1U << i))
                ompi_clock_merge(&clocks[i]);
            if (given & (1U << i))
                ompi_clock_join(&clocks[i], &own);
        }
        if (given)
            put(mailboxes, rank, offsetof(mailbox_t, clocks), clocks, sizeof clocks);
    }
    ompi_win_unlock(rank, mailboxes);
}

void ompi_mailbox_deliver(ompi_win_t *mailboxes, int rank, const ompi_access_t *accesses, int count)
{
    if (!lock(mailboxes, rank))
        return;

    int total;
    if (get(mailboxes, rank, offsetof(mailbox_t, count), &total, sizeof total)) {
        int kept = OPAL_MIN(count, OMPI_MAILBOX_ACCESSES - total);
        size_t offset = offsetof(mailbox_t, accesses) + (size_t)total * sizeof *accesses;
        put(mailboxes, rank, offset, accesses, (size_t)kept * sizeof *accesses);
        total += kept;
        put(mailboxes, rank, offsetof(mailbox_t, count), &total, sizeof total);
    }
    ompi_win_unlock(rank, mailboxes);
}

/* The look without the lock sees at least the deliveries that happen before this call, and only those matter. */
ompi_access_t *ompi_mailbox_collect(ompi_win_t *mailboxes, int *count)
{
    mailbox_t *own = mailboxes->base;
    *count = 0;
    if (!*(volatile int *)&own->count || !lock(mailboxes, mailboxes->rank))
        return NULL;

    *count = own->count;
    ompi_access_t *accesses = opal_alloc((size_t)*count, sizeof *accesses);
    memcpy(accesses, own->accesses, (size_t)*count * sizeof *accesses);
    own->count = 0;
    ompi_win_unlock(mailboxes->rank, mailboxes);
    return accesses;
}
