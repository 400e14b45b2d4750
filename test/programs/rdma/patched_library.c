/* A library to patch. It is linked with -Bsymbolic-functions, so it calls itself directly, as glibc does. */
int library_answer(int question);
int library_asks_itself(int question);

__attribute__((noinline)) int library_answer(int question)
{
    volatile int answer = question + 1;
    return answer;
}

int library_asks_itself(int question)
{
    return library_answer(question);
}
