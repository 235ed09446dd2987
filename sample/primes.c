/* Finds the primes below 1500, sorts them in two orders and prints the last of each.
   It uses no C library, so every traced instruction is in this file. */

#define LIMIT 1500
#define KEEP_CALL __attribute__((noipa))

enum { SYS_WRITE = 64, SYS_EXIT = 93 };

typedef int (*order)(unsigned, unsigned);

static unsigned primes[LIMIT];

KEEP_CALL static long system_call(long number, long first, long second, long third) {
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second;
    register long x2 __asm__("x2") = third;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}

KEEP_CALL static void fail(void) {
    static const char message[] = "cannot write\n";
    system_call(SYS_WRITE, 2, (long)message, sizeof message - 1);
    system_call(SYS_EXIT, 1, 0, 0);
}

KEEP_CALL static void print(unsigned number) {
    char text[12];
    char *start = text + sizeof text;
    *--start = '\n';
    do {
        *--start = '0' + number % 10;
        number /= 10;
    } while (number != 0);
    if (system_call(SYS_WRITE, 1, (long)start, text + sizeof text - start) < 0)
        fail();
}

KEEP_CALL static int is_prime(unsigned number) {
    for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return 0;
    return 1;
}

KEEP_CALL static int find_primes(void) {
    int count = 0;
    for (unsigned number = 2; number < LIMIT; number++)
        if (is_prime(number))
            primes[count++] = number;
    return count;
}

KEEP_CALL static unsigned digit_sum(unsigned number) {
    unsigned sum = 0;
    for (; number != 0; number /= 10)
        sum += number % 10;
    return sum;
}

KEEP_CALL static int by_digit_sum(unsigned left, unsigned right) {
    return digit_sum(left) < digit_sum(right);
}

KEEP_CALL static int by_value(unsigned left, unsigned right) { return left < right; }

static inline __attribute__((always_inline)) void swap(unsigned *left, unsigned *right) {
    unsigned kept = *left;
    *left = *right;
    *right = kept;
}

/* Returns how many values end up before the pivot. */
KEEP_CALL static int partition(unsigned *values, int count, order before) {
    unsigned pivot = values[(count - 1) / 2];
    int low = -1, high = count;
    for (;;) {
        while (before(values[++low], pivot))
            continue;
        while (before(pivot, values[--high]))
            continue;
        if (low >= high)
            return high + 1;
        swap(&values[low], &values[high]);
    }
}

KEEP_CALL static void sort(unsigned *values, int count, order before) {
    if (count < 2)
        return;
    int split = partition(values, count, before);
    sort(values, split, before);
    sort(values + split, count - split, before);
}

KEEP_CALL static int run(void) {
    int count = find_primes();
    sort(primes, count, by_digit_sum);
    print(primes[count - 1]);
    sort(primes, count, by_value);
    print(primes[count - 1]);
    return 0;
}

void _start(void) { system_call(SYS_EXIT, run(), 0, 0); }
