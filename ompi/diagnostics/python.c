/*
 * The interpreter's functions are looked up in the process, so Opaline needs neither Python's headers nor its library.
 * Frames are read by their attributes, as a script would, since their layout changes with each version. That needs the
 * global interpreter lock (GIL).
 */
#include "ompi/diagnostics/python.h"

#include "opal/util/report.h"
#include "opal/util/text.h"
#include "opal/util/threads.h"

#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

enum { GIL_WAIT_MS = 300 };

typedef struct python_object object_t;

#define PYTHON_FUNCTIONS(X)                                                                                            \
    X(int, Py_IsInitialized, void)                                                                                     \
    X(void, Py_IncRef, object_t *)                                                                                     \
    X(void, Py_DecRef, object_t *)                                                                                     \
    X(int, PyGILState_Check, void)                                                                                     \
    X(int, PyGILState_Ensure, void)                                                                                    \
    X(void, PyGILState_Release, int)                                                                                   \
    X(void *, PyEval_SaveThread, void)                                                                                 \
    X(object_t *, PyEval_GetFrame, void)                                                                               \
    X(void, PyErr_Fetch, object_t **, object_t **, object_t **)                                                        \
    X(void, PyErr_Restore, object_t *, object_t *, object_t *)                                                         \
    X(object_t *, PyObject_GetAttrString, object_t *, const char *)                                                    \
    X(object_t *, PyObject_CallObject, object_t *, object_t *)                                                         \
    X(object_t *, PySys_GetObject, const char *)                                                                       \
    X(object_t *, PyDict_GetItem, object_t *, object_t *)                                                              \
    X(object_t *, PyLong_FromUnsignedLong, unsigned long)                                                              \
    X(long, PyLong_AsLong, object_t *)                                                                                 \
    X(const char *, PyUnicode_AsUTF8, object_t *)
#define MEMBER(result, name, ...) result (*name)(__VA_ARGS__);

static struct {
    PYTHON_FUNCTIONS(MEMBER)
    int (*PyGC_Disable)(void), (*PyGC_Enable)(void); /* They are NULL before Python 3.10. */
    const void *base;                                /* It is NULL unless all the others were found. */
} python;

static void find_functions(void)
{
    bool has_all = true;
#define FIND(name) (python.name = (__typeof__(python.name))dlsym(RTLD_DEFAULT, #name))
#define REQUIRE(result, name, ...) has_all &= FIND(name) != NULL;
    PYTHON_FUNCTIONS(REQUIRE)
    FIND(PyGC_Disable);
    FIND(PyGC_Enable);

    Dl_info found;
    if (has_all && dladdr((void *)python.Py_IsInitialized, &found))
        python.base = found.dli_fbase;
}

const void *ompi_python_interpreter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_functions);
    return python.base;
}

static bool is_running(void)
{
    return ompi_python_interpreter() && python.Py_IsInitialized();
}

void ompi_python_give_up_lock(void)
{
    if (python.base && python.Py_IsInitialized() && python.PyGILState_Check())
        python.PyEval_SaveThread();
}

/* Returns a new reference, or NULL. The object may be NULL too. */
static object_t *attribute(object_t *object, const char *name)
{
    return object ? python.PyObject_GetAttrString(object, name) : NULL;
}

/* Returns false if the object is no frame. The caller of the outermost frame is None. */
static bool add_frame(ompi_python_stack_t *stack, object_t *frame)
{
    object_t *code = attribute(frame, "f_code");
    object_t *file = attribute(code, "co_filename");
    object_t *name = attribute(code, "co_name");
    object_t *line = code ? attribute(frame, "f_lineno") : NULL;
    const char *path = file && name && line ? python.PyUnicode_AsUTF8(file) : NULL;
    const char *function = path ? python.PyUnicode_AsUTF8(name) : NULL;

    if (function && !strstr(path, "/mpi4py/")) {
        const char *slash = strrchr(path, '/');
        opal_copy_string(stack->frames[stack->count].function, sizeof stack->frames->function, function);
        snprintf(stack->frames[stack->count].place, sizeof stack->frames->place, "%.100s:%ld", slash ? slash + 1 : path,
                 python.PyLong_AsLong(line));
        stack->count++;
    }

    python.Py_DecRef(line);
    python.Py_DecRef(name);
    python.Py_DecRef(file);
    python.Py_DecRef(code);
    return function != NULL;
}

/* Returns a new reference to the innermost frame of the thread, or NULL. */
static object_t *innermost_frame(pthread_t thread)
{
    if (pthread_equal(thread, pthread_self())) {
        object_t *own = python.PyEval_GetFrame();
        python.Py_IncRef(own);
        return own;
    }

    object_t *function = python.PySys_GetObject("_current_frames");
    object_t *frames = function ? python.PyObject_CallObject(function, NULL) : NULL;
    object_t *key = python.PyLong_FromUnsignedLong((unsigned long)thread);
    object_t *frame = frames && key ? python.PyDict_GetItem(frames, key) : NULL;
    python.Py_IncRef(frame);
    python.Py_DecRef(key);
    python.Py_DecRef(frames);
    return frame;
}

/* The script must not notice: its pending exception stays, and no collection of garbage runs its finalizers here. */
static void read_stack(pthread_t thread, ompi_python_stack_t *stack, int most)
{
    int gil = python.PyGILState_Ensure();
    bool was_collecting = python.PyGC_Disable && python.PyGC_Disable();
    object_t *exception[3];
    python.PyErr_Fetch(&exception[0], &exception[1], &exception[2]);

    object_t *frame = innermost_frame(thread);
    while (add_frame(stack, frame) && stack->count < most) {
        object_t *caller = attribute(frame, "f_back");
        python.Py_DecRef(frame);
        frame = caller;
    }
    python.Py_DecRef(frame);

    python.PyErr_Restore(exception[0], exception[1], exception[2]);
    if (was_collecting)
        python.PyGC_Enable();
    python.PyGILState_Release(gil);
}

void ompi_python_own_stack(ompi_python_stack_t *stack, int most)
{
    stack->count = 0;
    if (is_running())
        read_stack(pthread_self(), stack, OPAL_MIN(most, OMPI_PYTHON_FRAMES_MAX));
}

/* A wait for the GIL has no time limit, so a thread of its own does it. There is at most one such thread. */
static struct {
    pthread_mutex_t mutex; /* Whoever has started the thread holds it until the result is taken or given up. */
    atomic_bool is_reading;
    pthread_t subject;
    ompi_python_stack_t stack;
} reader = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void *read_stack_of_subject(void *unused)
{
    reader.stack.count = 0;
    read_stack(reader.subject, &reader.stack, OMPI_PYTHON_FRAMES_MAX);
    reader.is_reading = false;
    return unused;
}

/* The caller holds the mutex. */
static bool read_in_time(pthread_t thread)
{
    reader.subject = thread;
    reader.is_reading = true;
    if (opal_thread_start(read_stack_of_subject, NULL) != OPAL_SUCCESS) {
        reader.is_reading = false;
        return false;
    }

    for (int waited_ms = 0; reader.is_reading && waited_ms < GIL_WAIT_MS; waited_ms++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return !reader.is_reading;
}

void ompi_python_stack_of(pthread_t thread, ompi_python_stack_t *stack)
{
    stack->count = 0;
    if (!is_running())
        return;
    if (pthread_equal(thread, pthread_self()) && python.PyGILState_Check()) {
        ompi_python_own_stack(stack, OMPI_PYTHON_FRAMES_MAX);
        return;
    }

    pthread_mutex_lock(&reader.mutex);
    if (!reader.is_reading && read_in_time(thread))
        *stack = reader.stack;
    pthread_mutex_unlock(&reader.mutex);
}
