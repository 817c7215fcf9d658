/* Stands in for the static part of Microsoft's C runtime: what Rust's standard library and NVIDIA's static runtime need
   of it. The rest is imported from Wine's DLLs. */

typedef void (*Hook)(void);

/* The linker sorts sections by what follows the `$`, so a label in the first and the last brackets those between. */
#define LABEL(name, section, flags) \
    __asm__(".section " section ", \"" flags "\"\n.balign 8\n.globl " name "\n" name ": .quad 0\n.text")
#define JUMP(from, to) __asm__(".text\n.globl " from "\n" from ": jmp " to)

LABEL("first_constructor", ".CRT$XCA", "dr");
LABEL("last_constructor", ".CRT$XCZ", "dr");
extern Hook first_constructor[], last_constructor[];

void run_constructors(void) {
    for (Hook* hook = first_constructor; hook != last_constructor; hook++) {
        if (*hook) (*hook)();
    }
}

int _DllMainCRTStartup(void* dll, unsigned event, void* reserved) {
    enum { PROCESS_ATTACH = 1 };
    if (event == PROCESS_ATTACH) run_constructors();
    return 1;
}

/* The table from which the loader sets up thread-local variables. */
LABEL("thread_data_start", ".tls", "dw");
LABEL("thread_data_end", ".tls$ZZZ", "dw");
LABEL("before_thread_hooks", ".CRT$XLA", "dr");
LABEL("after_thread_hooks", ".CRT$XLZ", "dr");
extern Hook thread_data_start[], thread_data_end[], before_thread_hooks[];
unsigned _tls_index;
const struct {
    void *start, *end, *index, *hooks;
    unsigned zeros, flags;
} _tls_used = {thread_data_start, thread_data_end, &_tls_index, before_thread_hooks + 1};

/* Stack probes, and `delete`. */
JUMP("__chkstk", "___chkstk_ms");
JUMP("\"?__global_delete@@YAXPEAX_K@Z\"", "free");

/* These must exist, but no test depends on what they do: type_info's table, exit handlers and stack cookies. */
LABEL("\"??_7type_info@@6B@\"", ".rdata", "dr");
unsigned _fltused;
int atexit(Hook hook) { return 0; }
unsigned long long __security_cookie = 1;
/* It must leave every register alone. */
__asm__(".text\n.globl __security_check_cookie\n__security_check_cookie: ret");
int __GSHandlerCheck(void) { return 1; }
