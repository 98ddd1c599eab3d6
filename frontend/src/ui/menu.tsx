import { clsx } from "clsx";
import { Ellipsis, type LucideIcon } from "lucide-react";
import { DropdownMenu } from "radix-ui";
import type { ReactNode } from "react";
import { IconButton } from "./button";

export type MenuItem = { label: string; icon?: LucideIcon; danger?: boolean; onSelect: () => void };

type Props = { label: string; items: (MenuItem | false)[]; trigger?: ReactNode };

export function Menu({ label, items, trigger }: Props) {
  return (
    <DropdownMenu.Root modal={false}>
      <DropdownMenu.Trigger asChild>{trigger ?? <IconButton label={label} icon={Ellipsis} />}</DropdownMenu.Trigger>
      <DropdownMenu.Portal>
        <DropdownMenu.Content
          align="end"
          sideOffset={4}
          collisionPadding={8}
          className="z-50 min-w-48 max-w-80 rounded-lg border bg-raised p-1 text-[13px] shadow-float outline-none"
        >
          {items
            .filter((item) => item !== false)
            .map(({ label, icon: Icon, danger, onSelect }) => (
              <DropdownMenu.Item
                key={label}
                onSelect={onSelect}
                className={clsx(
                  "wrap-anywhere flex min-h-8 cursor-pointer items-center gap-2 rounded px-2 py-1 outline-none data-highlighted:bg-hover max-sm:min-h-10",
                  danger && "text-bad",
                )}
              >
                {Icon && <Icon aria-hidden className="size-3.5" />}
                {label}
              </DropdownMenu.Item>
            ))}
        </DropdownMenu.Content>
      </DropdownMenu.Portal>
    </DropdownMenu.Root>
  );
}
