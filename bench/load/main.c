#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "bench/load/load.h"

static const char USAGE[] =
    "usage: bench_load origin ADDRESS PORT\n"
    "       bench_load short|bulk|idle ADDRESS PORT HELLO-FILE CONNECTIONS SECONDS\n";

static bool read_number(const char *text, double max, double *out)
{
    char *end;

    *out = strtod(text, &end);
    return *end == '\0' && *out > 0 && *out <= max;
}

static bool read_place(char **words, struct sockaddr_in *out)
{
    double port;

    if (!read_number(words[1], UINT16_MAX, &port))
        return false;
    *out = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    return inet_pton(AF_INET, words[0], &out->sin_addr) == 1;
}

static bool read_plan(char **words, struct plan *plan)
{
    double connections;

    if (strcmp(words[0], "short") != 0 && strcmp(words[0], "bulk") != 0 &&
        strcmp(words[0], "idle") != 0)
        return false;
    if (!read_place(words + 1, &plan->to) || !read_number(words[4], 1e6, &connections) ||
        !read_number(words[5], 600, &plan->seconds))
        return false;

    FILE *file = fopen(words[3], "rb");

    need(file, words[3]);
    plan->hello_len = fread(plan->hello, 1, sizeof(plan->hello), file);
    fclose(file);
    plan->connections = (unsigned)connections;
    plan->wish = plan->hello[WISH_AT] = (uint8_t)words[0][0];
    return plan->connections > 0 && plan->hello_len > WISH_AT;
}

int main(int argc, char **argv)
{
    static struct plan plan;
    struct rlimit files;

    need(getrlimit(RLIMIT_NOFILE, &files) == 0, "getrlimit");
    files.rlim_cur = files.rlim_max;
    need(setrlimit(RLIMIT_NOFILE, &files) == 0, "setrlimit");
    if (argc == 4 && strcmp(argv[1], "origin") == 0 && read_place(argv + 2, &plan.to)) {
        run_origin(&plan.to);
    } else if (argc == 7 && read_plan(argv + 1, &plan)) {
        run_client(&plan);
    } else {
        fputs(USAGE, stderr);
        return 2;
    }
    return 0;
}
