/* SPDX-License-Identifier: BSD-3-Clause
 *
 * Usage: delay MILLISECONDS HOSTS
 *
 * The switch of `test/with-hosts --delay`. It passes Ethernet frames among the interfaces port1 to
 * portHOSTS, each after that time. The last byte of a host's address is the number of its port.
 */
#include <arpa/inet.h>
#include <err.h>
#include <linux/if_packet.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

enum {
    MOST_HOSTS = 99,
    FRAMES = 4096
};

/* A frame may be several packets in one, which its first part says. */
static struct frame {
    double due;
    int from;
    ssize_t bytes;
    struct {
        struct virtio_net_hdr offloads;
        unsigned char destination[ETH_ALEN], rest[1 << 17];
    } data;
} * frames;

static struct pollfd ports[MOST_HOSTS];

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int open_port(int number)
{
    const int port = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0), on = 1, buffer = 8 << 20;
    char name[IF_NAMESIZE + 4];

    (void)snprintf(name, sizeof name, "port%d", number);

    const struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                        .sll_protocol = htons(ETH_P_ALL),
                                        .sll_ifindex = (int)if_nametoindex(name)};

    if (setsockopt(port, SOL_PACKET, PACKET_VNET_HDR, &on, sizeof on) != 0 ||
        setsockopt(port, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof on) != 0 ||
        setsockopt(port, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer) != 0 ||
        setsockopt(port, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer) != 0 ||
        bind(port, (const struct sockaddr *)&address, sizeof address) != 0) {
        err(EXIT_FAILURE, "%s", name);
    }
    return port;
}

/* Like any switch, it drops a frame for which the port has no room. */
static void forward(const struct frame *frame, int hosts)
{
    const unsigned char *destination = frame->data.destination;

    for (int to = 0; to < hosts; to++) {
        if (destination[0] & 1 ? to != frame->from : to + 1 == destination[ETH_ALEN - 1]) {
            (void)send(ports[to].fd, &frame->data, frame->bytes, 0);
        }
    }
}

int main(int argc, char **argv)
{
    const int hosts = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;

    if (hosts < 1 || hosts > MOST_HOSTS || (frames = calloc(FRAMES, sizeof *frames)) == NULL) {
        errx(2, "usage: delay MILLISECONDS HOSTS");
    }
    const double delay = strtod(argv[1], NULL) / 1000;

    prctl(PR_SET_TIMERSLACK, 1);
    for (int i = 0; i < hosts; i++) {
        ports[i] = (struct pollfd){open_port(i + 1), POLLIN, 0};
    }
    puts("ready");
    (void)fflush(stdout);
    for (size_t first = 0, end = 0;;) {
        while (first < end && frames[first % FRAMES].due <= now()) {
            forward(&frames[first++ % FRAMES], hosts);
        }
        if (first == end) {
            first = end = 0; /* so that the same few frames stay in the cache */
        }
        const double left = first < end ? frames[first % FRAMES].due - now() : 0.5;

        ppoll(ports, hosts,
              &(struct timespec){0, left > 0 ? (long)(1e9 * (left < 0.5 ? left : 0.5)) : 0}, NULL);
        for (int from = 0; from < hosts; from++) {
            while (ports[from].revents != 0 && end - first < FRAMES) {
                struct frame *frame = &frames[end % FRAMES];

                frame->bytes = recv(ports[from].fd, &frame->data, sizeof frame->data, 0);
                if (frame->bytes <= 0) {
                    break;
                }
                frame->due = now() + delay;
                frame->from = from;
                end++;
            }
        }
    }
}
