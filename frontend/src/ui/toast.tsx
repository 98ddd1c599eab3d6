import { CircleAlert, CircleCheck, X } from "lucide-react";
import { Toast } from "radix-ui";
import { useEffect, useState } from "react";
import { IconButton } from "./button";

type Message = { id: number; text: string; isError: boolean };

let show: (message: Message) => void = () => {};
let lastId = 0;

export const toast = {
  done: (text: string) => show({ id: ++lastId, text, isError: false }),
  error: (text: string) => show({ id: ++lastId, text, isError: true }),
};

export function Toasts() {
  const [messages, setMessages] = useState<Message[]>([]);
  useEffect(() => {
    show = (message) => setMessages((shown) => [...shown.slice(-2), message]);
  }, []);
  return (
    <Toast.Provider>
      {messages.map(({ id, text, isError }) => (
        <Toast.Root
          key={id}
          duration={isError ? 10_000 : 3500}
          onOpenChange={() => setMessages((shown) => shown.filter((message) => message.id !== id))}
          className="pointer-events-auto flex animate-appear items-center gap-2.5 rounded-lg border bg-raised py-2 pr-2 pl-3 shadow-float"
        >
          {isError ? <CircleAlert className="size-4 text-bad" /> : <CircleCheck className="size-4 text-good" />}
          <Toast.Description className="min-w-0 flex-1 text-[13px]">{text}</Toast.Description>
          <Toast.Close asChild>
            <IconButton label="Dismiss" icon={X} size="sm" />
          </Toast.Close>
        </Toast.Root>
      ))}
      <Toast.Viewport className="pointer-events-none fixed right-0 bottom-0 z-50 grid w-96 max-w-full grid-cols-1 gap-2 p-4 outline-none" />
    </Toast.Provider>
  );
}
