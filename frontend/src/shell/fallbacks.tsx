import { Link } from "@tanstack/react-router";
import { CircleAlert, Compass } from "lucide-react";
import { explain } from "@/api/client";
import { Button, buttonClass } from "@/ui/button";
import { Empty } from "@/ui/states";

export function NotFound() {
  const home = (
    <Link to="/" className={buttonClass()}>
      Go home
    </Link>
  );
  return (
    <div className="mx-auto max-w-xl p-8">
      <Empty icon={Compass} title="There is no such page" action={home}>
        Check the address.
      </Empty>
    </div>
  );
}

export function Crashed({ error }: { error: unknown }) {
  const reload = <Button onClick={() => location.reload()}>Reload</Button>;
  return (
    <div className="mx-auto max-w-xl p-8">
      <Empty icon={CircleAlert} title="This page could not be shown" action={reload}>
        {explain(error)}
      </Empty>
    </div>
  );
}
