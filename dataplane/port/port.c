#include "dataplane/port/port.h"

void port_close(struct port *port)
{
    if (port != NULL)
        port->operations->close(port);
}
