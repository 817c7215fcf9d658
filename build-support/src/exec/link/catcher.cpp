// Runs a callback for cukiln's runtime, and copies out the text of an exception that leaves it.

// As <exception> has it in libstdc++ and libc++. With no header, this text alone decides the object.
namespace std {
class exception {
public:
    virtual ~exception() noexcept;
    virtual const char* what() const noexcept;
};
}  // namespace std

// Weak, so that a library that can't throw doesn't come to need C++'s runtime.
asm(".weak __gxx_personality_v0, __cxa_begin_catch, __cxa_end_catch, _ZTISt9exception");

static void copy(const char* text, char* to, __SIZE_TYPE__ size) noexcept {
    for (; *text && size > 1; size--) *to++ = *text++;
    *to = 0;
}

// Weak, since one static library may be linked into another library that has it.
extern "C" __attribute__((weak)) void __cukiln_catch(void (*callback)(void*), void* data, char* what, __SIZE_TYPE__ size) {
    try {
        callback(data);
    } catch (const std::exception& exception) {
        copy(exception.what(), what, size);
    } catch (...) {
        copy("one that is not a std::exception", what, size);
    }
}
