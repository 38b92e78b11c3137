"""The sizes at which a CPU kernel changes shape. None depends on the machine, so neither does any result."""

# In scalar operations.
PARALLEL_WORK = 150_000  # below this, handing work to other threads costs more than it saves
TASK_WORK = 16_000  # the least that a thread takes at a time

# In elements or iterations.
MOST_TASKS = 256
ENOUGH_TASKS = 16  # a reduction with fewer results is split
SPLIT_PARTS = 64  # the partial results of a reduction that threads share
SUM_BLOCK = 1024  # what one vector loop adds before its total joins the next level
SUM_FAN = 64  # totals that each further level adds
COLUMN_BLOCK = 128  # rows that a sum down columns adds in order
OWNER_BLOCK = 2048  # updates that a thread sifts for its own at a time
SHORTEST_OWNED_ROW = 16
SCATTER_BATCH = 256  # single elements whose positions are computed at a time
WATCHED = 4096  # indices from which a pass of their own costs more than a test in the gather
SHORT_ROW = 32  # rows up to this long may go through each step in strips, of at most its square
PRIVATE_TABLES = 8  # copies of a small table of integers that threads add to

# In bytes.
CACHE_LINE = 64
COLUMN_STRIP = 8192  # the accumulators of a reduction that runs across rows
TILE_EDGE = 512
OWNED_RUN = 4096  # of neighbouring rows that one thread owns in a large target
STACK = 1 << 20  # the most that one kernel's rows may take
UNCACHED = 1 << 20  # a buffer this large is unlikely to be in a core's own caches
PREFETCH_AHEAD = 2048
LONGEST_PREFETCHED = 16384  # the processor follows a longer run by itself
STREAMED = 24 << 20  # a result this large would have left the shared cache before anything read it
