/* Where a program starts. It is apart from runtime.c, because a DLL has no `main`. Rust asks the system for the arguments. */

void run_constructors(void);
void exit(int code);
int main(int count, char** arguments);

void mainCRTStartup(void) {
    run_constructors();
    exit(main(0, 0));
}
