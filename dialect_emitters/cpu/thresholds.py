"""Every size that tunes the CPU's code. None depends on the machine or on its threads, so no result does.

A size counts elements or iterations, unless its comment says bytes or operations. `costs.py` counts the operations.
"""

# The machine, in bytes.
CACHE_LINE = 64
UNCACHED = 1 << 20  # a buffer this large is unlikely to be in a core's own caches
STACK = 1 << 20  # the most that one kernel's rows may take

# Costs, in operations.
COSTLY_FUNCTION = 8  # such as `exp`
STRETCH = 1 << 20  # between two looks at the clock, in a loop that Ctrl-C can interrupt
UNCERTAIN_WORK = STRETCH >> 7  # the most that is charged for a run-time length, which is often far below its bound
LONGEST_UNREPORTED = 32  # linalg operations of an unfused module between two looks at the clock
GEMM_SPEED = 4  # multiplications in the time of one operation
LIBRARY_SPEED = 32  # the most operations that are guessed for a library call, in the time of one
LIKELY_TRIPS = 8  # of a loop that data ends
LIKELY_COUNT = 64  # of one whose length is an argument

# Fused checks.
FUSED_CHECK = 4096  # indices from which a pass of their own costs more than a test in the gather
DEEPEST_CHECK = 5  # loops, whose every order is tried

# Matrix products.
BLAS_EACH = 512  # multiplications in one matrix; a call of BLAS costs more than fewer do
BLAS_EACH_OF_MANY = 2048  # the same in a batch whose sums are short enough to write out
BLAS_IN_ALL = 4096  # nor is BLAS worth compiling for fewer
THIN_PRODUCT = 3  # loops beat it where two of the three lengths are no more than this
GEMV_MATRIX = 1 << 14  # loops do as well on a smaller matrix
GEMV_DEPTH = 16  # or on a shorter sum
GEMV_ROW = 256  # or on fewer results, where these lie along the matrix's lines
GEMV_DOTS = 8  # or on fewer results, where each is the dot product with a line
PRODUCT_SIDE = 512  # each task packs its operands again, so only larger tiles are halved to give more threads work
PRODUCT_LINE = 2048  # the same for a vector's product, to which long lines matter more than many tasks do
THICK_PRODUCT = 64  # rows and columns from which a batch of products is as fast as one large one
SYMMETRIC_STRIP = 128  # columns of a symmetric product that start at one row
PRODUCT_PART = 4  # the shortest part of a split sum, as a multiple of the result's longer side
GEMV_PART = 64  # and the lines in one of a vector's product
LARGE_PRODUCT = 1 << 28  # multiplications from which NumPy's BLAS may take a product
PRODUCTS_OVER_REST = 8  # times that such products must then outweigh the program's other work
PRODUCT_TASKS = 64
PRODUCT_GRAIN = 16  # a task's sides are multiples of this

# Inside `gemm` and `gemv`. The tile of registers is sized by the instruction set, in `runners/cpu/blas/tiles.py`.
GEMM_DEPTH = 256  # products that are summed before they join the result
GEMM_BLOCK = 256 << 10  # bytes of `b` that stay in the second cache
GEMM_PACKED_STRIPS = 8  # of a transposed `a`, packed at a time
GEMM_NEAR = 256  # bytes between its lines, up to which it needs no packing
GEMM_FEW_STRIPS = 3  # up to here, reading `b` takes most of the time
GEMM_LINES_AHEAD = 8  # that packing prefetches
GEMV_PASS = 4  # dot products in one pass over the vector
GEMV_STEP = 64  # bytes at a time, on every machine, so that the sums are the same
GEMV_BLOCK = 4096  # real numbers whose products are summed before they join the total
GEMV_LINES = 8  # whose multiples are summed before they join the result

# Reductions and scans.
ENOUGH_TASKS = 16  # a reduction with fewer results is split
SPLIT_PARTS = 64  # the partial results of a reduction that threads share
MOST_ROW_PARTS = 256  # the same where each is some whole rows, of together at least
ROW_PART = 4096
LONGEST_PART = 1 << 13  # of a reduction with one result, so that a band of its parts stays in cache
SHORTEST_PART = 32  # of a reduction that has many results
SUM_BLOCK = 1024  # what one vector loop adds before its total joins the next level
COUNT_BLOCK = 2048  # bytes that are counted in 16 bits
COUNT_IN_FLOATS = 256  # 64-bit elements from which that outweighs converting the count
SUM_FAN = 64  # totals that each further level adds
UNROLLED_REDUCTION = 4  # LLVM unrolls one this short, and vectorises the loop around it
FEWEST_COLUMNS = 4  # that a reduction takes across rows
FEWEST_SCAN_COLUMNS = 8
SCANNED_ROWS = 4  # at a time
FED_SCAN = 4096  # elements from which a scan's costly terms get a kernel of their own
FED_KERNEL = 1 << 16  # and those of a mask or a scatter
WIDEST_COLUMN_STEP = 4  # between neighbouring columns
COLUMN_BLOCK = 128  # rows that a sum down columns adds in order
COLUMN_STRIP = 8192  # bytes of accumulators, for a reduction that runs across rows
SLIDING_ROW = 256  # bytes of them where windows slide, which fill half of AVX2's registers
REGISTER_ROW = 384  # and the most that are kept in registers
PRIVATE_TABLES = 8  # the most copies of a table that threads scatter into
PRIVATE_ADDITIONS = 4  # to each entry of each copy, from which more than two copies pay

# Short axes.
PACKED_REREADS = 16  # of a strided operand, from which a contiguous copy pays
UNROLLED_WORK = 1 << 14  # operations of a loop from which its short reductions are worth writing out
MOST_UNROLLED_WORK = 320  # operations that they may come to

# Tiles and strips.
TILE_EDGE = 512  # bytes
MOST_STAGED = 4  # loads of one kernel that go through a tile
SHORTEST_TILED_REDUCTION = 64
LONGEST_TILED_ROW = 1 << 16  # the tiles' shares are added in order, which a longer sum would show
TABULATED_ROWS = 256  # that must share a table of positions, since each task fills it again
BATCHED_WORK = 14  # operations of an element of a scatter, from which vectors compute a batch first
SCATTER_BATCH = 256  # single elements whose positions are computed at a time
SHORT_ROW = 32  # rows up to this long may go through each step in strips, of at most its square
ENOUGH_LANES = 16  # a step with fewer is worth a strip
MOST_STRIP_STEPS = 16
MOST_COMPONENTS = 4  # of a row, that one kernel writes in place of one for each
INTERLEAVED_KERNEL = 1024  # rows from which it does
PEELED_KERNEL = 2048  # iterations from which the ends of its rows are worth compiling apart
NARROWED = 1 << 16  # elements from which a temporary of int64 is worth storing in 32 bits
STREAMED = 24 << 20  # bytes: a result this large would have left the shared cache before anything read it
STREAMED_RUN = 4 * CACHE_LINE  # bytes of the shortest row that gains by it

# Masks and choices.
MASK_STRIP = 2048  # elements of a mask that vectors compute at a time
MASK_WORD = 64  # of those, the ones that are bits of one integer
DENSE_WORD = 10  # true elements among those, from which a table lists them faster than a loop over their bits
SHARED_MASK = 1 << 19  # elements from which threads list a mask
MASK_PARTS = 32  # that they share
CHEAP_MASK = 12  # operations, up to which computing it twice pays for that
LONG_MASK = 4096  # a shorter one is not worth the longer code
LONG_MASK_IN_LOOP = 256
SPARSE_KERNEL = 1 << 15  # iterations from which costly work under a mask is worth compiling twice
SHORTEST_SPARSE_ROW = 256
SPARSE_POLYNOMIALS = 2  # under a mask, from which listing its elements can pay
MOST_SPARSE_ROWS = 4  # in one kernel
UNSWITCHED_WORK = 4096  # operations from which a choice among arrays is made before the loops
MOST_UNSWITCHED = 16  # kernels that one may become

# Bands.
BAND = 192 << 10  # bytes that some kernels touch in one band, which stay in the second cache
LOOP_BAND = 32 << 10  # the same where a loop comes back to them, for the first cache
BAND_REUSE = 1.25  # times that the kernels must touch a byte, on average
BAND_WORK = 512  # the fewest operations of a kernel in one band, on average
BAND_ROWS = 48  # the fewest of a matrix product
FEWEST_BANDS = 16  # for kernels that the threads would share anyway
MOST_BANDED = 48  # kernels in one loop over bands
MOST_PASSED = 6  # steps in a row that a kernel may pass to join it

# Joined kernels and reductions.
SHORTEST_JOINED = 32  # trips of an innermost loop
MOST_OUTPUTS, MOST_SIBLINGS = 6, 4  # stores, and reductions, in one loop
JOINED_BODY, JOINED_POLYNOMIALS = 100, 2  # operations of its body, and those among them such as `exp`

# Lifted constants.
MANY_KERNELS = 24  # in a plan with fewer, compiling each costs little
MANY_VARIANTS = 4  # of one kernel

# Threads.
PARALLEL_WORK = 150_000  # operations below which handing work to other threads costs more than it saves
PARALLEL_GEMM = 1 << 19  # the same in multiplications
PARALLEL_GEMV = 1 << 17
PARALLEL_SORT = 1 << 12  # the same in records
TASK_WORK = 16_000  # the fewest operations that a thread takes at a time
MOST_TASKS = 256
ENOUGH_ITERATIONS = 64  # of the outer loops, or else the next loop is shared too
PARTS_PER_THREAD = 8  # ranges of tasks, so that a slow thread holds up little
SHORTEST_OWNED_ROW = 16  # of a scatter's target, for which threads own rows
OWNER_BLOCK = 2048  # updates that a thread sifts for its own at a time
OWNED_RUN = 4096  # bytes of neighbouring rows that one thread owns in a large target
OWNER_GROUP_BITS = 10  # of the hash that deals those runs to threads
FEWEST_SHARED_TRIPS = 4  # of a Python loop
SHARED_PARTS_PER_THREAD = 32  # since its trips may differ much in length
BACKUP_WORK = 8  # operations that it must do for each element that it saves in case a check fails
LARGEST_SPILL = 1 << 33  # bytes of addresses that each task may have for open capacities
LARGEST_BACKUP = 256 << 20  # bytes

# Sorts.
SORT_BLOCK = 128  # bytes: two blocks of records fill half of AVX2's registers
CACHED_RUN = 1 << 15  # records that one task sorts on its own
SHARED_RUN = 1 << 10  # a longer row is split, so that threads can share it
INSERTION_SORT = 12  # records that a selection divides no further
RADIX_ROW = 1 << 13  # records of a row from which digits beat merging
RADIX_PART = 1 << 14  # the fewest that one task deals out
NARROW_DIGIT, WIDE_DIGIT = 8, 11  # bits. The wide one is taken where it saves a pass

# Prefetching.
PREFETCH_AHEAD = 2048  # bytes
MOST_ROWS_AHEAD = 16
MOST_PREFETCHES = 6  # in one loop
LONGEST_PREFETCHED = 16384  # bytes: the processor follows a longer run by itself

# Inlining and unrolling.
SLOW_KERNEL = 2000  # operations beside which a call costs nothing
INSTANT_WORK = 10_000  # up to which a program keeps the GIL, since getting it back may take far longer
COLD_SHARE = 500  # times that a program's work exceeds that of the kernels which are not optimised
COLD_CALL = 16  # operations
LONG_BODY = 200  # steps in a loop beyond which inlining them would slow compilation down
SCALAR_UNROLL, SCALAR_BODY = 4, 12  # trips at a time of a long scatter, and the most operations in its body
MOST_UNROLLED = 8  # trips of a loop around others. Unrolling a longer one only makes compilation slow
STACK_BUFFER = 64  # bytes up to which an unfused module's buffer goes on the stack

# Vector loops.
SHORTEST_VECTOR_LOOP = 8  # trips below which LLVM unrolls a loop, and vectorises the one around it
WIDEST_INTERLEAVED = 8  # the largest stride that LLVM reads with whole vectors
LIGHT_BODY, HEAVY_BODY = 20, 80  # instructions
POLYNOMIAL = 24  # instructions of `exp` and its kin
VECTOR_STEP = 64  # bytes, or twice that where a loop waits on a chain of results
MOST_LANES = 32
GATHER_LANES = 8  # of a loop that reads lane by lane
