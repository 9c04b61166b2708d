/*
 * area.c
 *	  Lays out shared memory, and attaches processes to it.
 *
 * Leases live in a dynamic area, so they take memory only while they exist.
 * Its first segment is part of the fixed memory, as in pgstat_shmem.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "shmem/internal.h"

#define FIRST_SEGMENT_SIZE ((Size) 512 * 1024)

Shared *shared = NULL;

static dsa_area *area = NULL;
static dshash_table *deadlines = NULL;

/* Processes to wake once the main lock is released: one entry for each. */
static PGPROC **to_wake;
static int to_wake_count = 0;

#define MAX_WAKES (2 * MaxBackends + 1)

/* Give each part its place from "base" on, if there is one.  Returns the total size. */
static Size
lay_out(char *base)
{
	Size spaces = CACHELINEALIGN(sizeof(Shared));
	Size processes = spaces + CACHELINEALIGN(mul_size(max_databases, sizeof(Space)));
	Size sleepers = processes + CACHELINEALIGN(mul_size(MaxBackends, sizeof(Process)));
	Size lease_table = sleepers + CACHELINEALIGN(mul_size(MaxBackends, sizeof(Sleeper)));
	Size first_segment = lease_table + CACHELINEALIGN(lease_table_bytes());
	Size key_cache = first_segment + FIRST_SEGMENT_SIZE;
	Size log = add_size(key_cache, CACHELINEALIGN(key_cache_bytes()));

	if (base)
	{
		memset(base, 0, log + log_size());
		shared->spaces = (Space *) (base + spaces);
		shared->processes = (Process *) (base + processes);
		shared->sleepers = (Sleeper *) (base + sleepers);
		shared->lease_table = (struct LeaseTable *) (base + lease_table);
		shared->area = base + first_segment;
		shared->key_cache = base + key_cache;
		shared->log = base + log;
	}
	return add_size(log, log_size());
}

/* The postmaster's hooks, which reserve the memory and then initialize it. */
void
shared_request(void)
{
	RequestAddinShmemSpace(lay_out(NULL));
	RequestNamedLWLockTranche(EXTENSION_NAME, 1 + ENTRY_LOCKS + max_databases);
}

static void
create_dynamic_area(void)
{
	dshash_parameters parameters = deadline_table_parameters(shared->lock->tranche);
	dsa_area *created = dsa_create_in_place(shared->area, FIRST_SEGMENT_SIZE,
											shared->lock->tranche, NULL);
	dshash_table *table;

	dsa_pin(created);

	/* The postmaster cannot map further segments. */
	dsa_set_size_limit(created, FIRST_SEGMENT_SIZE);
	table = dshash_create(created, &parameters, NULL);
	shared->deadlines = dshash_get_hash_table_handle(table);
	dsa_set_size_limit(created, SIZE_MAX);

	dshash_detach(table);
	dsa_detach(created);
}

static void
initialize(void)
{
	LWLockPadded *locks = GetNamedLWLockTranche(EXTENSION_NAME);

	lay_out((char *) shared);
	shared->lock = &locks[0].lock;
	dlist_init(&shared->contenders);
	pg_atomic_init_u64(&shared->log_end, log_size());
	pg_atomic_init_u64(&shared->batches, 0);
	pg_atomic_init_u64(&shared->paced_until, 0);

	for (int i = 0; i < MaxBackends; i++)
	{
		shared->processes[i].proc = &ProcGlobal->allProcs[i];
		SpinLockInit(&shared->processes[i].mutex);
	}
	lease_table_initialize(locks + 1);
	key_cache_initialize();
	create_dynamic_area();
}

void
shared_startup(void)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct(EXTENSION_NAME, lay_out(NULL), &found);
	if (!found)
		initialize();
	LWLockRelease(AddinShmemInitLock);

	if (to_wake == NULL)
		to_wake = MemoryContextAlloc(TopMemoryContext, MAX_WAKES * sizeof(PGPROC *));
}

/* False unless the library was preloaded. */
bool
shared_available(void)
{
	return shared != NULL;
}

void
shared_require(void)
{
	if (!shared_available())
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("etcdwatch must be loaded via shared_preload_libraries"),
						errhint("Add \"etcdwatch\" to shared_preload_libraries and "
								"restart the server.")));
}

/* These two attach at their first call, which can fail. */
dsa_area *
shared_area(void)
{
	if (area == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		area = dsa_attach_in_place(shared->area, NULL);
		dsa_pin_mapping(area);
		on_shmem_exit(dsa_on_shmem_exit_release_in_place, PointerGetDatum(shared->area));
		MemoryContextSwitchTo(caller);
	}
	return area;
}

dshash_table *
shared_deadlines(void)
{
	if (deadlines == NULL)
	{
		dshash_parameters parameters = deadline_table_parameters(shared->lock->tranche);
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		deadlines = dshash_attach(shared_area(), &parameters, shared->deadlines, NULL);
		MemoryContextSwitchTo(caller);
	}
	return deadlines;
}

/* Setting a latch is a system call, too slow to make under the main lock. */
void
wake_later(PGPROC *proc)
{
	if (proc == NULL)
		return;
	if (to_wake_count < MAX_WAKES)
		to_wake[to_wake_count++] = proc;
	else
		SetLatch(&proc->procLatch);
}

/* Release the main lock, and then wake those named to wake_later(). */
void
unlock_and_wake(void)
{
	LWLockRelease(shared->lock);
	for (int i = 0; i < to_wake_count; i++)
		SetLatch(&to_wake[i]->procLatch);
	to_wake_count = 0;
}
