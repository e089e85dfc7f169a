# Stand-ins for the libc functions that `std` refers to in its panic report and its unwinder.
# Neither ever runs, since the panic hook ends the process first. If a change makes `std` call one
# after all, its stand-in reports the name and ends the process. The linker drops the unused ones.

.macro rocinject_absent names:vararg
.irp name, \names
    .pushsection .text.absent.\name, "ax", @progbits
    .weak \name
    .type \name, @function
\name:
    lea rdi, [rip + 2f]
    jmp {REPORT}
2:
    .asciz "\name"
    .popsection
.endr
.endm

rocinject_absent _Unwind_GetDataRelBase, _Unwind_GetIP, _Unwind_GetIPInfo
rocinject_absent _Unwind_GetLanguageSpecificData, _Unwind_GetRegionStart, _Unwind_GetTextRelBase
rocinject_absent _Unwind_Resume, _Unwind_SetGR, _Unwind_SetIP, __cxa_thread_atexit_impl, __errno_location
rocinject_absent close, dl_iterate_phdr, free, fstat64, getcwd, getenv, gettid, lseek64, malloc, mmap64, munmap
rocinject_absent open64, pthread_key_create, pthread_key_delete, pthread_setspecific, read, readlink, realloc
rocinject_absent realpath, stat64, statx, syscall, write, writev
