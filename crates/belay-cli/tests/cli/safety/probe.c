/* What a shell cannot do alone. `probe serve NAME` answers "hello" on a socket, and `probe dial NAME`
   prints what it is answered. A name is a port on loopback, a path, or @ and an abstract name. */
#include <arpa/inet.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

static void must(int result, const char *what) {
    if (result < 0) perror(what), exit(1);
}

int main(int count, char **words) {
    union { struct sockaddr any; struct sockaddr_in in; struct sockaddr_un un; } to = {0};
    socklen_t size = sizeof to.in;
    char *name = words[2], reply[4096];
    if (strchr("/@", name[0])) {
        to.un.sun_family = AF_UNIX;
        strcpy(to.un.sun_path, name);
        size = offsetof(struct sockaddr_un, sun_path) + strlen(name);
        if (name[0] == '@') to.un.sun_path[0] = 0;
    } else {
        to.in = (struct sockaddr_in){AF_INET, htons(atoi(name)), {htonl(INADDR_LOOPBACK)}};
    }
    int fd = socket(to.any.sa_family, SOCK_STREAM, 0);
    must(fd, "socket");
    if (!strcmp(words[1], "dial")) {
        must(connect(fd, &to.any, size), "connect");
        if (count > 3) dprintf(fd, "%s\n", words[3]);
        return write(1, reply, read(fd, reply, sizeof reply)) <= 0;
    }
    must(bind(fd, &to.any, size), "bind");
    must(listen(fd, 8), "listen");
    if (fork()) return 0;
    for (int client; (client = accept(fd, 0, 0)) >= 0; close(client)) dprintf(client, "hello\n");
}
